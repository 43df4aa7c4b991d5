//! An API server in memory. It notes who wrote each field, and logs each change.

use crate::base::parallel::lock;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Mutex;

#[derive(Default)]
pub struct Server(Mutex<ServerState>);

#[derive(Default)]
struct ServerState {
    /// The objects are stored by their API paths.
    objects: BTreeMap<String, StoredObject>,
    version: u64,
    clock_ahead: SignedDuration,
    log: Vec<LoggedWrite>,
}

#[derive(Clone)]
struct StoredObject {
    object: Value,
    /// The manager of each field.
    managers: BTreeMap<Vec<String>, String>,
}

/// A write that has changed something. A side that does not exist is null.
#[derive(Clone, Debug)]
pub struct LoggedWrite {
    /// This is the run that made the write, or 0 for a person or a controller.
    pub run: usize,
    pub kind: String,
    pub name: String,
    pub before: Value,
    pub after: Value,
    /// Each field that it changed, with the manager that had it before.
    pub fields: Vec<(String, Option<String>)>,
}

impl Server {
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + lock(&self.0).clock_ahead
    }

    pub fn let_pass(&self, seconds: i64) {
        lock(&self.0).clock_ahead += SignedDuration::from_secs(seconds);
    }

    pub fn log(&self) -> Vec<LoggedWrite> {
        lock(&self.0).log.clone()
    }

    /// The status and the body of the answer.
    pub fn answer(&self, run: usize, method: &str, target: &str, body: Value) -> (u16, Value) {
        let url = url::Url::parse(&format!("https://server{target}")).unwrap();
        let query = BTreeMap::from_iter(url.query_pairs().into_owned());
        let manager = query.get("fieldManager").map_or("", String::as_str);
        let (now, mut state) = (self.now(), lock(&self.0));
        let is_collection = url.path().ends_with("s")
            && url
                .path()
                .split('/')
                .skip_while(|part| *part != "v1")
                .count()
                % 2
                == 0;
        let path = match method {
            "POST" => format!(
                "{}/{}",
                url.path(),
                body["metadata"]["name"].as_str().unwrap()
            ),
            _ => url.path().to_owned(),
        };
        let found = state.objects.get(&path).map(|stored| stored.object.clone());
        let refuse = |code: u16, message: &str| {
            (
                code,
                json!({"code": code, "message": format!("{path} {message}"), "details": {"name": path}}),
            )
        };
        let expected = if method == "DELETE" {
            &body["preconditions"]
        } else {
            &body["metadata"]
        };
        let has_moved = |found: &Value| {
            ["uid", "resourceVersion"]
                .iter()
                .any(|key| !expected[key].is_null() && expected[key] != found["metadata"][key])
        };
        let next = match (method, found) {
            ("GET", _) if ["/api", "/apis", "/api/v1", "/version"].contains(&path.as_str()) => {
                return (200, json!({"gitVersion": "v1.34.0"}));
            }
            ("GET", _) if is_collection => {
                return (200, state.list(&path, query.get("labelSelector")));
            }
            ("POST", None) => body,
            ("POST", Some(_)) => return refuse(409, "already exists"),
            (_, None) => return refuse(404, "not found"),
            ("GET", Some(_)) => return (200, state.objects[&path].as_served()),
            (_, Some(found)) if has_moved(&found) => return refuse(409, "has been modified"),
            ("PUT", _) => body,
            ("PATCH", Some(found)) => merge_patch(found, &body),
            _ => Value::Null,
        };
        if next["data"]["invalid"].is_string() {
            return refuse(422, "is refused");
        }
        (200, state.store(run, manager, &path, next, now))
    }
}

impl ServerState {
    fn list(&self, path: &str, selector: Option<&String>) -> Value {
        let plural = path.rsplit('/').next().unwrap();
        let is_listed = |(path, stored): &(&String, &StoredObject)| {
            path.rsplit('/').nth(1) == Some(plural)
                && selector
                    .is_none_or(|selector| selects(selector, &stored.object["metadata"]["labels"]))
        };
        json!({"metadata": {}, "items": Vec::from_iter(self.objects.iter().filter(is_listed).map(|(_, stored)| stored.as_served()))})
    }

    fn store(
        &mut self,
        run: usize,
        manager: &str,
        path: &str,
        mut object: Value,
        now: Timestamp,
    ) -> Value {
        let StoredObject {
            object: before,
            mut managers,
        } = self.objects.remove(path).unwrap_or(StoredObject {
            object: Value::Null,
            managers: BTreeMap::new(),
        });
        let (old, new) = (fields_of(&before), fields_of(&object));
        let mut fields = Vec::new();
        for path in BTreeMap::from_iter(old.iter().chain(&new))
            .into_keys()
            .filter(|path| old.get(*path) != new.get(*path))
        {
            fields.push((path.join("."), managers.remove(path)));
            managers.extend(
                new.contains_key(path)
                    .then(|| (path.clone(), manager.to_owned())),
            );
        }
        let mut answer = json!({});
        if !object.is_null() {
            self.version += 1;
            let is_same = !before.is_null() && fields.is_empty();
            let or_new =
                |key: &str, new: String| before["metadata"].get(key).cloned().unwrap_or(new.into());
            object["metadata"]["uid"] = or_new("uid", format!("uid-{}", self.version));
            object["metadata"]["creationTimestamp"] =
                or_new("creationTimestamp", now.strftime("%FT%TZ").to_string());
            object["metadata"]["resourceVersion"] = if is_same {
                or_new("resourceVersion", String::new())
            } else {
                self.version.to_string().into()
            };
            if path.contains("/namespaces/home/") {
                object["metadata"]["namespace"] = "home".into();
            }
            let stored = StoredObject {
                object: object.clone(),
                managers,
            };
            answer = stored.as_served();
            self.objects.insert(path.to_owned(), stored);
        }
        let either = if object.is_null() { &before } else { &object };
        // Helm's records and tillerman's marker are the only Secrets.
        if either["kind"] != "Secret"
            && (before.is_null() || object.is_null() || !fields.is_empty())
        {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            self.log.push(LoggedWrite {
                run,
                kind: text(&either["kind"]),
                name: text(&either["metadata"]["name"]),
                before,
                after: object,
                fields,
            });
        }
        answer
    }
}

impl StoredObject {
    fn as_served(&self) -> Value {
        let mut sets = BTreeMap::<&str, Value>::new();
        for (path, manager) in &self.managers {
            let set = sets.entry(manager).or_default();
            *path
                .iter()
                .fold(set, |set, key| &mut set[format!("f:{key}")]) = json!({});
        }
        let mut object = self.object.clone();
        object["metadata"]["managedFields"] = sets.into_iter().map(|(manager, set)| json!({"manager": manager, "operation": "Update", "fieldsV1": set})).collect();
        object
    }
}

/// Each scalar that a client can write, by its path.
fn fields_of(object: &Value) -> BTreeMap<Vec<String>, Value> {
    let mut fields = BTreeMap::new();
    let mut open = Vec::from(
        ["data", "spec", "metadata/labels", "metadata/annotations"].map(|part| {
            (
                Vec::from_iter(part.split('/').map(String::from)),
                object.pointer(&format!("/{part}")).unwrap_or(&Value::Null),
            )
        }),
    );
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Null => {}
            Value::Object(map) => open.extend(map.iter().map(|(key, value)| {
                ([path.as_slice(), std::slice::from_ref(key)].concat(), value)
            })),
            scalar => drop(fields.insert(path, scalar.clone())),
        }
    }
    fields
}

fn merge_patch(target: Value, patch: &Value) -> Value {
    let Value::Object(patch) = patch else {
        return patch.clone();
    };
    let mut target = target.as_object().cloned().unwrap_or_default();
    for (key, value) in patch {
        let old = target.remove(key).unwrap_or_default();
        target.extend((!value.is_null()).then(|| (key.clone(), merge_patch(old, value))));
    }
    target.into()
}

fn selects(selector: &str, labels: &Value) -> bool {
    let mut depth = 0;
    let mut terms = selector.split(|sign| {
        depth += i32::from(sign == '(') - i32::from(sign == ')');
        sign == ',' && depth == 0
    });
    terms.all(|term| {
        let forms = [
            (" notin ", false),
            (" in ", true),
            ("!=", false),
            ("=", true),
        ];
        let (key, values, wanted) = forms
            .into_iter()
            .find_map(|(sign, wanted)| {
                term.split_once(sign)
                    .map(|(key, values)| (key, values, wanted))
            })
            .unwrap();
        values
            .trim_matches(['(', ')'])
            .split(',')
            .any(|value| labels[key] == value)
            == wanted
    })
}
