//! When a schedule is due. The cron line is read against the zone's wall clock.

use croner::Cron;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::invalid;
use crate::Result;

/// An instant that is older than this when the Runner comes to it was missed.
const GRACE: SignedDuration = SignedDuration::from_secs(60);
/// Of the missed instants, so many are fired at a time.
const MOST_AT_ONCE: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub cron: String,
    pub zone: String,
    #[serde(default)]
    pub missed: Missed,
    #[serde(default)]
    pub overlap: Overlap,
}

/// Which of the instants fire that passed while no Runner ran.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Missed {
    #[default]
    Last,
    Skip,
    All,
}

/// What happens when an instant comes and the last task has not ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
}

impl Schedule {
    fn read(&self) -> Result<(Cron, TimeZone)> {
        let cron = self.cron.parse().map_err(|error| self.unreadable(&error))?;
        let zone = TimeZone::get(&self.zone).map_err(|_| {
            invalid(format!("there is no time zone {:?}", self.zone), "Give one such as Europe/Paris or UTC.")
        })?;
        Ok((cron, zone))
    }

    /// Finds the faulty field by trying each among wildcards.
    fn unreadable(&self, error: &impl std::fmt::Display) -> crate::Error {
        let fields = Vec::from_iter(self.cron.split_whitespace());
        let names = ["second", "minute", "hour", "day", "month", "weekday", "year"];
        let is_faulty = |faulty: &usize| {
            let alone =
                fields.iter().enumerate().map(|(position, field)| if position == *faulty { *field } else { "*" });
            Vec::from_iter(alone).join(" ").parse::<Cron>().is_err()
        };
        let place = match (0..fields.len()).find(is_faulty) {
            Some(faulty) if (5..=7).contains(&fields.len()) => {
                format!("its {} `{}`", names[faulty + usize::from(fields.len() == 5)], fields[faulty])
            }
            _ => format!("its {} fields", fields.len()),
        };
        let hint = r#"A line is minute, hour, day, month and weekday, such as "0 3 * * 1-5"."#;
        invalid(format!("the cron line {:?} is wrong in {place}: {error}", self.cron), hint)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.read()?;
        match self.next_after(Timestamp::now()) {
            Some(_) => Ok(()),
            None => Err(invalid(format!("the cron line {:?} never comes", self.cron), "Check its day and its month.")),
        }
    }

    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let (cron, zone) = self.read().ok()?;
        let mut on_the_clock = zone.to_datetime(Timestamp::from_second(after.as_second()).ok()?);
        loop {
            on_the_clock = cron.find_next_occurrence(&on_the_clock, false).ok()?;
            match instant(&zone, on_the_clock)? {
                time if time > after => return Some(time),
                _ => {}
            }
        }
    }

    /// The instants to fire now, the oldest first, and the time up to which all are then dealt with.
    pub fn due(&self, done_until: Timestamp, now: Timestamp) -> (Vec<Timestamp>, Timestamp) {
        let start = if self.missed == Missed::All { done_until } else { self.shortly_before_last(now).max(done_until) };
        let instants = std::iter::successors(self.next_after(start), |time| self.next_after(*time));
        let passed = instants.take_while(|time| *time <= now);
        let due = match self.missed {
            Missed::All => passed.take(MOST_AT_ONCE).collect(),
            Missed::Last => Vec::from_iter(passed.last()),
            Missed::Skip => Vec::from_iter(passed.last().filter(|time| now.duration_since(*time) <= GRACE)),
        };
        let dealt_with = due.get(MOST_AT_ONCE - 1).copied().unwrap_or(now.max(done_until));
        (due, dealt_with)
    }

    /// Spares a walk through every instant of a long absence.
    fn shortly_before_last(&self, now: Timestamp) -> Timestamp {
        let last = || {
            let (cron, zone) = self.read().ok()?;
            let on_the_clock = zone.to_datetime(Timestamp::from_second(now.as_second()).ok()?);
            instant(&zone, cron.find_previous_occurrence(&on_the_clock, true).ok()?)
        };
        last().unwrap_or(now) - SignedDuration::from_secs(1)
    }
}

/// A time that the clock shows twice is its first showing. One that the clock skips is the moment of the skip.
fn instant(zone: &TimeZone, on_the_clock: DateTime) -> Option<Timestamp> {
    let ambiguous = zone.to_ambiguous_timestamp(on_the_clock);
    let earlier = ambiguous.earlier().ok()?;
    match ambiguous.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next().map(|transition| transition.timestamp()),
        _ => Some(earlier),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(cron: &str, missed: Missed) -> Schedule {
        Schedule { cron: cron.into(), zone: "Europe/Paris".into(), missed, overlap: Overlap::Skip }
    }

    fn at(text: &str) -> Timestamp {
        format!("2027-{text}Z").parse().unwrap()
    }

    #[test]
    fn a_repeated_hour_fires_once_and_a_skipped_one_at_the_next_valid_instant() {
        let cases = [
            ("30 2 * * *", "03-27T12:00", ["03-28T01:00", "03-29T00:30"]),
            ("*/30 * * * *", "03-28T00:30", ["03-28T01:00", "03-28T01:30"]),
            ("30 2 * * *", "10-30T12:00", ["10-31T00:30", "11-01T01:30"]),
            ("30 * * * *", "10-31T00:00", ["10-31T00:30", "10-31T02:30"]),
            ("30 2 * * *", "10-31T01:10", ["11-01T01:30", "11-02T01:30"]),
            ("0 3 * * 1", "01-01T00:00:00.5", ["01-04T02:00", "01-11T02:00"]),
        ];
        for (cron, after, expected) in cases {
            let schedule = schedule(cron, Missed::Last);
            let first = schedule.next_after(at(after)).unwrap();
            assert_eq!([first, schedule.next_after(first).unwrap()], expected.map(at), "{cron} after {after}");
        }
    }

    #[test]
    fn missed_instants_fire_as_the_rule_says() {
        let cases: [(_, _, &[&str]); 6] = [
            (Missed::Last, "01-03T12:00", &["01-03T02:00"]),
            (Missed::All, "01-03T12:00", &["01-02T02:00", "01-03T02:00"]),
            (Missed::Skip, "01-03T12:00", &[]),
            (Missed::Skip, "01-03T02:00:30", &["01-03T02:00"]),
            (Missed::Last, "01-02T01:59", &[]),
            (Missed::Last, "01-01T00:00", &[]),
        ];
        for (missed, now, expected) in cases {
            let (due, done_until) = schedule("0 3 * * *", missed).due(at("01-01T02:00"), at(now));
            assert_eq!(due, Vec::from_iter(expected.iter().map(|time| at(time))), "{missed} at {now}");
            assert_eq!(done_until, at(now).max(at("01-01T02:00")));
        }
        let (due, done_until) = schedule("* * * * *", Missed::All).due(at("01-01T00:00"), at("06-01T00:00"));
        assert_eq!((due.len(), done_until), (100, at("01-01T01:40")));
    }

    #[test]
    fn a_bad_line_is_refused_with_its_field() {
        let cases = [
            ("0 25 * * *", "its hour `25`"),
            ("0 0 3 * * X", "its weekday `X`"),
            ("0 3", "its 2 fields"),
            ("0 0 30 2 *", "never comes"),
        ];
        for (cron, expected) in cases {
            let message = schedule(cron, Missed::Last).validate().unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_fuzzed_cron_line_fires_later_or_never() {
        let now = at("03-28T00:30");
        crate::fuzz::run(&["*/30 2-4 * * MON,FRI", "0 3 1 1 *", "@daily"], |cron| {
            schedule(cron, Missed::Last).next_after(now).inspect(|next| assert!(*next > now)).is_some()
        });
    }
}
