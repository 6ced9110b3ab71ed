use super::*;
use crate::TaskCode;
use crate::grant::{Limits, Party};

fn tokens(most: u64) -> Limits {
    Limits { tokens: Some(most), ..Limits::default() }
}

fn terms(rungs: &[u64]) -> LadderTerms {
    let (root, rungs) =
        (Chain::root("user", Party::Name("team".into()), tokens(100)), rungs.iter().copied().map(tokens).collect());
    LadderTerms {
        name: "l".into(),
        root,
        rungs,
        sources: Vec::new(),
        promote_after: 2.try_into().unwrap(),
        checks: Vec::new(),
    }
}

fn add(authority: &mut Authority, event: GrantEvent) {
    authority.apply(Entry { number: authority.revision + 1, at: jiff::Timestamp::UNIX_EPOCH, event });
}

/// A letter for each task that begins and ends, or `f` for a flag. A capital begins a task, and a digit ends that one cleanly.
fn after(history: &str) -> Authority {
    let (mut authority, ladder) = (Authority::default(), || "l".to_owned());
    add(&mut authority, GrantEvent::LadderMade(terms(&[1, 10, 100]).into()));
    for (number, letter) in (0..).zip(history.chars()) {
        let task = TaskCode::nth(letter.to_digit(10).unwrap_or(number)).first();
        let conduct = match letter {
            'n' => Conduct::Neutral,
            'u' => Conduct::Unconfirmed,
            't' => Conduct::Trouble(String::new()),
            _ => Conduct::Clean,
        };
        if letter == 'f' {
            add(&mut authority, GrantEvent::Flagged { ladder: ladder(), reason: String::new() });
            continue;
        }
        if letter.is_alphabetic() {
            add(&mut authority, GrantEvent::Entered { ladder: ladder(), task });
        }
        if !letter.is_uppercase() {
            add(&mut authority, GrantEvent::Judged { ladder: ladder(), task, conduct });
        }
    }
    authority
}

#[test]
fn a_streak_climbs_one_rung_and_trouble_leads_back_to_the_first() {
    for (history, rung, streak) in [
        ("c", 0, 1),
        ("cc", 1, 0),
        ("cnc", 1, 0),
        ("cuc", 0, 1),
        ("cccu", 1, 0),
        ("cccccc", 2, 2),
        ("cccct", 0, 0),
        ("ccccfc", 0, 1),
        ("c0", 0, 1),
        ("BB01", 1, 0),
        ("BBf01", 0, 0),
    ] {
        let authority = after(history);
        assert_eq!((authority.ladders["l"].rung, authority.ladders["l"].streak), (rung, streak), "{history}");
    }
}

#[test]
fn only_the_last_grant_is_current_and_only_a_reset_binds_running_tasks() {
    let mut authority = after("B");
    let first = authority.ladders["l"].grant().unwrap();
    let running = first.clone().narrowed(Party::Task(TaskCode::nth(9).first()), Limits::default()).unwrap();
    for task in [0, 1].map(|number| TaskCode::nth(number).first()) {
        add(&mut authority, GrantEvent::Entered { ladder: "l".into(), task });
        add(&mut authority, GrantEvent::Judged { ladder: "l".into(), task, conduct: Conduct::Clean });
    }
    let second = authority.ladders["l"].grant().unwrap();
    assert_eq!([&first, &running, &second].map(|chain| authority.lapse(chain).is_some()), [true, false, false]);
    add(&mut authority, GrantEvent::Flagged { ladder: "l".into(), reason: "x".into() });
    let third = authority.ladders["l"].grant().unwrap();
    assert_eq!(
        [&first, &running, &second, &third].map(|chain| authority.lapse(chain).is_some()),
        [true, true, true, false]
    );
    add(&mut authority, GrantEvent::Revoked { link: third.links()[0].digest(), reason: None });
    assert!(authority.lapse(&third).is_some());
}

#[test]
fn each_rung_fits_inside_the_next_and_the_root() {
    for (rungs, is_valid) in
        [(&[1, 100][..], true), (&[5, 5], true), (&[10, 1], false), (&[1, 101], false), (&[1], false)]
    {
        assert_eq!(terms(rungs).validate().is_ok(), is_valid, "{rungs:?}");
    }
}
