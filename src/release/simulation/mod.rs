//! The loop against a fake API server and a fake Helm, in seeded histories: failures and kills at
//! any write, two runs at once, and edits by people and controllers. Whatever happens, every write
//! must be an effect of the approved plan, and in the end the release must converge.
//!
//! `TILLERMAN_TEST_SEED` is the first seed, and `TILLERMAN_TEST_HISTORIES` how many are tried.

mod helm;
mod history;
mod server;
mod world;

use std::collections::BTreeMap;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn every_write_is_an_effect_of_the_approved_plan() {
    let first = setting("TILLERMAN_TEST_SEED", 1);
    let seeds = Vec::from_iter(first..first + setting("TILLERMAN_TEST_HISTORIES", 300));
    let charts = world::SharedChart::new();
    let mut tally = BTreeMap::<&str, usize>::new();
    let mut broken = Vec::new();
    for (seed, log) in seeds
        .iter()
        .zip(crate::base::parallel::map(&seeds, 2, |seed| {
            history::play(*seed, &charts)
        }))
    {
        log.outcomes
            .iter()
            .for_each(|outcome| *tally.entry(outcome).or_default() += 1);
        broken.extend(
            log.breach
                .map(|breach| format!("seed {seed}: {breach}\n  {}", log.events.join("\n  "))),
        );
    }
    println!("{tally:?}");
    broken.sort_by_key(String::len);
    assert!(
        broken.is_empty(),
        "{} histories broke a rule. The shortest:\n{}",
        broken.len(),
        broken[..broken.len().min(3)].join("\n")
    );
    if seeds.len() >= 300 {
        for outcome in [
            "applied",
            "destroyed",
            "failed",
            "killed",
            "protected",
            "rolled back",
            "stale",
            "busy",
        ] {
            assert!(
                tally.contains_key(outcome),
                "no run was {outcome}: {tally:?}"
            );
        }
    }
}

#[test]
fn the_removal_of_a_stacks_list_spares_one_that_was_written_meanwhile() {
    use crate::ownership::stack_lists::{MemberList, StoredStack};
    let cluster = world::World::new(&world::SharedChart::new()).by_hand();
    let read = || StoredStack::read(&cluster, helm::HOME, "all").unwrap();
    let list_of = |owner: &str| MemberList {
        owner: Some(owner.into()),
        ..MemberList::default()
    };
    let add = |owner| {
        read()
            .update(&cluster, |lists| [lists, &[list_of(owner)]].concat())
            .unwrap()
    };
    add("leaving");
    let mut as_read_before = read();
    add("other");
    let without_own = |lists: &[MemberList]| {
        Vec::from_iter(
            lists
                .iter()
                .filter(|list| **list != list_of("leaving"))
                .cloned(),
        )
    };
    as_read_before.update(&cluster, without_own).unwrap();
    assert_eq!(read().lists, [list_of("other")]);
}
