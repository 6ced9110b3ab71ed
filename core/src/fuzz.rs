//! Mutating good input, to test parsers. `BID_FUZZ_ROUNDS` and `BID_FUZZ_SEED` make a run longer or different.

use fastrand::Rng;

const AWKWARD: [&str; 20] = [
    "\n",
    "\r\n",
    " ",
    "\t",
    "\0",
    "é",
    "😀",
    "\u{feff}",
    "\u{2028}",
    "\u{a0}",
    "٣",
    "İ",
    "`",
    "*",
    "\"",
    "\\",
    "../",
    "0",
    "-1",
    "99999999999999999999",
];

/// Calls `check` with mutants of `samples`. It says whether one was accepted, and panics if that was wrong.
pub fn run(samples: &[&str], mut check: impl FnMut(&str) -> bool) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (rounds, mut random) = (setting("BID_FUZZ_ROUNDS", 2000), Rng::with_seed(setting("BID_FUZZ_SEED", 1)));
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut input = (*random.choice(samples).unwrap()).to_owned();
        (0..random.u8(1..5)).for_each(|_| mutate(&mut input, samples, &mut random));
        let verdict = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input)));
        accepted += u64::from(verdict.unwrap_or_else(|_| panic!("with {input:?}")));
    }
    assert!(0 < accepted && accepted < rounds, "{accepted} of {rounds} were accepted, so one side went untested");
}

fn mutate(input: &mut String, samples: &[&str], random: &mut Rng) {
    let donor = *random.choice(samples).unwrap();
    let piece = match random.u8(..4) {
        0 => "",
        1 => random.choice(AWKWARD).unwrap(),
        _ => &donor[stretch(donor, random)],
    };
    let target = stretch(input, random);
    input.replace_range(if random.bool() { target } else { target.start..target.start }, piece);
}

/// A few characters, or whole lines.
fn stretch(text: &str, random: &mut Rng) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    let end = text.floor_char_boundary(start + random.usize(..12));
    if random.bool() {
        return start..end;
    }
    text[..start].rfind('\n').map_or(0, |at| at + 1)..text[end..].find('\n').map_or(text.len(), |at| end + at + 1)
}
