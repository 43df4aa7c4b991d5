//! What a request adds to a chart: `manifests` and `patches`.

use crate::base::error::{self, failure};
use crate::base::{secret, text};
use crate::kube::KindName;
use crate::manifest::patch::Patch;
use crate::manifest::{self, Object, hook, kinds};
use crate::plan::holds_secret;
use crate::values::Map;
use crate::values::sensitive::{self, Decoy, Pointers};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Pointers into the additions start with this key, so that they can be listed among those into the values.
const ROOT: &str = "tillerman additions";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Additions {
    /// Objects that Helm installs along with the chart's.
    pub manifests: Vec<Object>,
    /// These are the CRDs of `manifests`, if this Helm could not adopt them. They are installed
    /// like those in a `crds/` folder.
    pub crds: Vec<Object>,
    pub patches: Vec<ObjectPatch>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ObjectPatch {
    pub kind: KindName,
    /// In the name, `*` stands for any text.
    pub name: String,
    #[serde(flatten)]
    pub patch: Patch,
}

impl Additions {
    /// The scalars that pass `test`, which gets each with its pointer.
    pub fn pointers(&self, test: &impl Fn(&str, &Value) -> bool) -> Pointers {
        sensitive::pointers(&self.as_values(), test)
    }

    pub fn secret_pointers(&self) -> Pointers {
        self.pointers(&|_, leaf| holds_secret(leaf))
    }

    pub fn with_decoys(&self, decoy: Decoy, secrets: &Pointers) -> Option<Self> {
        serde_json::from_value(decoy.replace(&self.as_values(), secrets)?.remove(ROOT)?).ok()
    }

    fn as_values(&self) -> Map {
        Map::from_iter([(ROOT.to_owned(), serde_json::json!(self))])
    }

    /// Applies the patches to `text` in their order. Hooks are patched only if `with_hooks` is set.
    pub fn patched(&self, text: String, with_hooks: bool) -> Result<String> {
        if self.patches.is_empty() {
            return Ok(text);
        }
        let (mut unmatched, mut fault) = (Vec::from_iter(self.patches.iter().enumerate()), None);
        let patched = manifest::replace_objects(&text, |original| {
            let mut object = original.clone();
            let is_reached = with_hooks || !hook::is_hook(original);
            for (at, each) in self
                .patches
                .iter()
                .enumerate()
                .filter(|(_, each)| is_reached && each.matches(original))
            {
                unmatched.retain(|(other, _)| *other != at);
                match each.patch.apply(&object) {
                    Ok(patched) => object = patched,
                    Err(error) => {
                        // The hint is put into the message, since only the message of a failed
                        // render is passed on.
                        let words = error::render(&error).replace("\nhint: ", "; ");
                        fault.get_or_insert(format!(
                            "`patches[{at}]` does not fit {} {}: {words}",
                            original.kind(),
                            original.name()
                        ));
                    }
                }
            }
            Some(object)
        })?;
        if let (None, Some((at, first))) = (&fault, unmatched.first()) {
            fault = Some(format!(
                "`patches[{at}]` matches nothing: {}",
                first.near_misses(&text)?
            ));
        }
        match fault {
            Some(words) => Err(failure(
                secret::hide_fragments(&words),
                "correct `patches`; nothing was changed",
            )),
            None => Ok(patched),
        }
    }
}

impl ObjectPatch {
    pub fn matches(&self, object: &Object) -> bool {
        let pattern = Vec::from_iter(self.name.split('*').map(glob::Pattern::escape)).join("*");
        self.has_kind_of(object)
            && glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches(object.name()))
    }

    fn has_kind_of(&self, object: &Object) -> bool {
        self.kind
            .matches(kinds::group_of(object.api_version()), object.kind())
    }

    fn near_misses(&self, text: &str) -> Result<String> {
        let (kind, name) = (&self.kind.kind, &self.name);
        let mut objects =
            Vec::from_iter(manifest::parse(text)?.into_iter().map(|each| each.object));
        objects.retain(|object| self.has_kind_of(object));
        Ok(match text::some_of(objects.iter().map(Object::name), 8) {
            _ if objects.iter().any(|object| self.matches(object)) => {
                format!("{kind} {name} is a hook, and only Helm 4 lets a hook be changed")
            }
            none if none.is_empty() => format!("the chart renders no {kind}"),
            names => format!("the chart renders no {kind} named {name}, only {names}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const MANIFEST: &str = "---\n# Source: a.yaml\n{apiVersion: v1, kind: ConfigMap, metadata: {name: web-a}}\n\
        ---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: web-b, annotations: {helm.sh/hook: test}}}\n\
        ---\n{apiVersion: v1,  kind: Secret, metadata: {name: web-a}}  # stays as it is\n";

    fn patched(kind: &str, name: &str, with_hooks: bool) -> Result<String> {
        let patch = json!({"kind": {"kind": kind}, "name": name, "type": "merge", "patch": {"data": {"a": "1"}}});
        serde_json::from_value::<Additions>(json!({"patches": [patch]}))?
            .patched(MANIFEST.to_owned(), with_hooks)
    }

    #[test]
    fn a_patch_changes_each_object_that_it_matches_and_no_other() {
        for (with_hooks, wanted) in [(false, [true, false, false]), (true, [true, true, false])] {
            let text = patched("configmap", "web-*", with_hooks).unwrap();
            let has_data = manifest::parse(&text)
                .unwrap()
                .into_iter()
                .map(|each| each.object["data"]["a"] == "1");
            assert_eq!(Vec::from_iter(has_data), wanted);
            assert!(text.contains("# Source: a.yaml") && text.contains("# stays as it is"));
        }
    }

    #[test]
    fn a_patch_that_matches_nothing_says_what_there_is() {
        for (kind, name, words) in [
            (
                "ConfigMap",
                "web-?",
                "no ConfigMap named web-?, only web-a, web-b",
            ),
            ("ConfigMap", "web-b", "is a hook"),
            ("ConfigMap.example.com", "*", "renders no ConfigMap"),
        ] {
            assert!(error::cause(&patched(kind, name, false).unwrap_err()).contains(words));
        }
    }
}
