//! What Helm would refuse, and would otherwise say only during the apply.

use crate::base::error::failure;
use crate::base::text;
use crate::release::facts::Facts;
use crate::tiller::diagnosis::TillerProblem;
use anyhow::Result;

pub fn check(facts: &Facts) -> Result<()> {
    if let Some(TillerProblem { cause, remedy }) = &facts.seen.refusal {
        let first = "If this apply upgrades Tiller, do that first, with `-target`";
        return Err(failure(cause, format!("{remedy}. {first}")));
    }
    if let Some(first) = facts.unserved.first() {
        let remedy = match first.successor {
            Some(successor) => format!("use a version of the chart that has {successor}"),
            None => "use a version of the chart without it, or turn it off in the values".into(),
        };
        let all = text::some_of(&facts.unserved, 3);
        return Err(failure(
            format!("the cluster would refuse the chart: {all}"),
            remedy,
        ));
    }
    let is_empty = facts.rendered().is_some_and(|it| it.documents.is_empty());
    if is_empty && facts.habits.needs_an_object {
        return Err(failure(
            "the chart renders no objects with these values, and Tiller refuses a release without any",
            "check the values that switch its objects on, or set `enabled = false`",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::render;
    use crate::manifest::removed_apis;
    use crate::release::facts::{Render, Rendered};
    use serde_json::json;

    #[test]
    fn only_tiller_refuses_a_chart_that_renders_nothing() {
        let mut facts = Facts::default();
        facts.habits.needs_an_object = true;
        assert!(check(&facts).is_ok());
        facts.render = Render::Done(Rendered::default());
        assert!(render(&check(&facts).unwrap_err()).contains("renders no objects"));
        facts.habits.needs_an_object = false;
        assert!(check(&facts).is_ok());
    }

    #[test]
    fn a_removed_api_is_refused_with_its_successor() {
        let object = json!({"apiVersion": "extensions/v1beta1", "kind": "Deployment", "metadata": {"name": "web"}});
        let removed = removed_apis::check(&object.into(), &|api, _| api == "apps/v1");
        let facts = Facts {
            unserved: Vec::from_iter(removed),
            ..Facts::default()
        };
        assert!(render(&check(&facts).unwrap_err()).ends_with("that has apps/v1"));
    }

    #[test]
    fn a_tiller_that_is_too_old_can_be_upgraded_first() {
        let mut facts = Facts::default();
        facts.seen.refusal = Some(TillerProblem {
            cause: "too old".into(),
            remedy: "upgrade it".into(),
        });
        assert!(render(&check(&facts).unwrap_err()).contains("`-target`"));
    }
}
