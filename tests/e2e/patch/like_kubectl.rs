//! Generated patches give what the real kubectl gives, and can be undone.

use crate::support::*;
use proptest::prelude::Rng;
use proptest::test_runner::TestRng;
use tillerman::manifest::Object;
use tillerman::manifest::merge::without_nulls;
use tillerman::manifest::patch::{Patch, edits};

struct Dice {
    rng: TestRng,
    /// Whether it makes a patch, which may have nulls, and whether that may have directives too.
    has_nulls: bool,
    has_directives: bool,
}

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.rng.next_u32() as usize % limit
    }

    fn word(&mut self) -> Value {
        ["a", "b", "c", "d"][self.below(4)].into()
    }

    /// Most of these fields.
    fn map<const N: usize>(&mut self, fields: [(&str, Value); N]) -> Value {
        let mut map = serde_json::Map::new();
        for (key, value) in fields {
            match self.below(10) {
                0 if self.has_nulls => drop(map.insert(key.into(), Value::Null)),
                0..3 => {}
                _ => drop(map.insert(key.into(), value)),
            }
        }
        map.into()
    }

    fn texts(&mut self) -> Value {
        let fields = ["a", "b/c", "1"].map(|key| (key, self.word()));
        self.map(fields)
    }

    /// Items with different values of `key`, in any order.
    fn list(&mut self, key: &str, item: impl Fn(&mut Self) -> Value) -> Value {
        let (mut names, mut items) = (vec![1, 2, 3, 4], Vec::new());
        for _ in 0..=self.below(4) {
            let number = names.remove(self.below(names.len()));
            let name = if key.ends_with("ort") {
                json!(number)
            } else {
                json!(format!("n{number}"))
            };
            let deletes = self.has_directives && self.below(5) == 0;
            let mut item = if deletes {
                json!({"$patch": "delete"})
            } else {
                item(self)
            };
            item[key] = name;
            items.push(item);
        }
        items.into()
    }

    /// A list that no patch merges, so it has no directives.
    fn whole(&mut self, key: &str) -> Value {
        Value::from_iter((0..=self.below(2)).map(|_| json!({key: self.word()})))
    }

    fn one_field(&mut self, field: &'static str) -> Value {
        let word = self.word();
        self.map([(field, word)])
    }

    fn container(&mut self) -> Value {
        let fields = [
            ("image", self.word()),
            ("args", json!([self.word(), self.word()])),
            ("env", self.list("name", |dice| dice.one_field("value"))),
            (
                "ports",
                self.list("containerPort", |dice| dice.one_field("name")),
            ),
            (
                "volumeMounts",
                self.list("mountPath", |dice| dice.one_field("name")),
            ),
        ];
        self.map(fields)
    }

    fn fields_of(&mut self, kind: &str) -> Value {
        let metadata = [
            ("labels", self.texts()),
            ("finalizers", json!([self.word()])),
        ];
        let mut fields = match kind {
            "Service" => {
                json!({"spec": {"ports": self.list("port", |dice| dice.one_field("name")), "selector": self.texts()}})
            }
            "ServiceAccount" => {
                json!({"imagePullSecrets": self.whole("name"), "secrets": self.list("name", |_| json!({}))})
            }
            _ => {
                let pod = [
                    ("containers", self.list("name", Self::container)),
                    ("imagePullSecrets", self.list("name", |_| json!({}))),
                    ("hostAliases", self.list("ip", |_| json!({}))),
                    ("tolerations", self.whole("key")),
                    ("nodeSelector", self.texts()),
                ];
                json!({"spec": self.map(pod)})
            }
        };
        fields["metadata"] = self.map(metadata);
        fields
    }

    fn operation(&mut self) -> Value {
        let places = [
            "/metadata/labels/a",
            "/metadata/labels/b~1c",
            "/metadata/labels/1",
            "/metadata/finalizers/0",
            "/metadata/finalizers/-",
        ];
        let operation = ["add", "add", "replace", "remove", "copy", "move"][self.below(6)];
        json!({"op": operation, "path": places[self.below(5)], "from": "/metadata/name", "value": self.word()})
    }
}

/// kubectl leaves the directives in an item or a list that is new, and the server then drops them or refuses.
fn has_directive(value: &Value) -> bool {
    value.to_string().contains("\"$")
}

fn compare(t: &Sandbox, kind_of_patch: &str, body: &Value, objects: &[Value]) -> usize {
    // kubectl passes over an object that the patch does not fit, so each gets a number.
    let numbered = |(at, object)| merged(object, json!({"metadata": {"generation": at + 1}}));
    let objects = Vec::from_iter(objects.iter().enumerate().map(numbered));
    let stream = String::from_iter(objects.iter().map(|object| format!("{object}\n")));
    let call = t.call(tool("kubectl")).args([
        "patch",
        "--local",
        "-f-",
        "-ojson",
        "--type",
        kind_of_patch,
        "-p",
        &body.to_string(),
    ]);
    let printed = call.stdin(stream).run().stdout;
    let patch = Patch::new(
        &serde_json::from_value(body.to_string().into()).unwrap(),
        serde_json::from_value(kind_of_patch.into()).unwrap(),
    )
    .unwrap();
    let theirs = serde_json::Deserializer::from_str(&printed)
        .into_iter::<Value>()
        .map(Result::unwrap);
    let paired = |theirs: Value| {
        (
            &objects[theirs["metadata"]["generation"].as_u64().unwrap() as usize - 1],
            theirs,
        )
    };
    let pairs = Vec::from_iter(theirs.filter(|theirs| !has_directive(theirs)).map(paired));
    for (object, theirs) in &pairs {
        let (object, case) = (
            Object::from((*object).clone()),
            format!("{kind_of_patch} {body}\non {object}"),
        );
        let ours = patch
            .apply(&object)
            .unwrap_or_else(|error| panic!("{error}\n{case}"));
        assert_eq!(
            without_nulls(&ours).to_string(),
            without_nulls(theirs).to_string(),
            "{case}"
        );
        let undone = edits::undo(
            &without_nulls(&ours).into(),
            &edits::between(&object, &ours),
        );
        assert!(
            edits::needed(&undone, &object).is_empty(),
            "undone to {}\n{case}",
            *undone
        );
        if kind_of_patch != "json" {
            assert_eq!(*patch.apply(&ours).unwrap(), *ours, "a second time, {case}");
        }
    }
    pairs.len()
}

#[test]
fn generated_patches_give_what_kubectl_gives() {
    let t = Sandbox::offline();
    let mut dice = Dice {
        rng: seeded(Helm::V3),
        has_nulls: false,
        has_directives: false,
    };
    let (rounds, mut compared) = (setting("TILLERMAN_TEST_CASES", 60) as usize, 0);
    for round in 0..rounds {
        let kind_of_patch = ["strategic", "strategic", "strategic", "merge", "json"][round % 5];
        let kind = ["Pod", "Pod", "Service", "ServiceAccount"][round % 4];
        (dice.has_nulls, dice.has_directives) = (false, false);
        let objects = Vec::from_iter(
            (0..10).map(|_| object(&format!("v1/{kind}"), "x", dice.fields_of(kind))),
        );
        (dice.has_nulls, dice.has_directives) =
            (true, kind_of_patch == "strategic" && round % 3 == 0);
        let body = match kind_of_patch {
            "json" => json!([dice.operation()]),
            _ => dice.fields_of(kind),
        };
        compared += compare(&t, kind_of_patch, &body, &objects);
    }
    assert!(compared > rounds * 5, "kubectl took only {compared}");
}

#[test]
fn the_other_directives_give_what_kubectl_gives() {
    let t = Sandbox::offline();
    let named = |names: &str| Value::from_iter(names.chars().map(|name| json!({"name": name})));
    let pod = object(
        "v1/Pod",
        "x",
        json!({
            "metadata": {"finalizers": ["a", "b"], "labels": {"a": "1"}},
            "spec": {"containers": named("abc"), "volumes": [{"name": "a", "emptyDir": {}}]},
        }),
    );
    for body in [
        json!({"spec": {"$setElementOrder/containers": named("cda"), "containers": named("d")}}),
        json!({"spec": {"$setElementOrder/containers": named("cba")}}),
        json!({"spec": {"containers": [{"name": "d"}, {"$patch": "replace"}]}}),
        json!({"spec": {"volumes": [{"name": "a", "$retainKeys": ["name", "secret"], "secret": {"secretName": "s"}}]}}),
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["a"], "labels": {"$patch": "replace", "b": "2"}}}),
        json!({"metadata": {"labels": {"$patch": "delete"}}}),
    ] {
        assert_eq!(
            compare(&t, "strategic", &body, std::slice::from_ref(&pod)),
            1,
            "{body}"
        );
    }
}
