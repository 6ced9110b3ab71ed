//! Sorting the errors that agents report of their providers.

use bid_core::run::{Fault, FaultKind};
use bid_core::{regex, text};
use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

pub fn fault(kind: FaultKind, detail: &str) -> Fault {
    Fault { kind, detail: text::clip(detail.trim(), 2000), resets_at: None }
}

/// Sorts an error that the agent itself reported as an API failure. It is never used on the model's prose.
pub fn api_fault(status: Option<u64>, detail: &str) -> Fault {
    let credit = regex!(r"(?i)\b402\b|out of credits|credits? (balance|exhausted)|spend cap|insufficient_quota");
    let limit = regex!(r"(?i)\b429\b|(usage|rate)[ _]limit|quota");
    let login = regex!(
        r"(?i)\b40[13]\b|not logged in|missing environment variable|sign in again|(access|refresh) token|(invalid|incorrect) (x-)?api[ -]key"
    );
    let kind = match status {
        Some(401 | 403) => FaultKind::Authentication,
        Some(402) => FaultKind::OutOfCredit,
        Some(429) => FaultKind::UsageLimit,
        _ if credit.is_match(detail) => FaultKind::OutOfCredit,
        None if limit.is_match(detail) => FaultKind::UsageLimit,
        None if login.is_match(detail) => FaultKind::Authentication,
        _ => FaultKind::Transport,
    };
    Fault { resets_at: reset_time(detail, &ZonedDateTime::now()), ..fault(kind, detail) }
}

/// Reads "try again at 3:42 PM", with or without a day, and "try again in 2 hours 5 minutes". Codex writes local time.
fn reset_time(detail: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Some(wait) = regex!(r"(?i)try again in ((?:[\d.]+ ?[a-z]+ ?)+)").captures(detail) {
        return now.checked_add(wait[1].trim().parse::<jiff::Span>().ok()?).ok().map(|time| time.timestamp());
    }
    let stated = regex!(r"(?i)try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d+ [AP]M)").captures(detail)?;
    let moment = match stated.get(1).zip(stated.get(2)) {
        Some((day, year)) => {
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{} {} {}", day.as_str(), year.as_str(), &stated[3]))
                .ok()?
        }
        None => now.date().to_datetime(Time::strptime("%I:%M %p", &stated[3]).ok()?),
    };
    // The seconds are left out, so the limit can last for up to a minute more.
    Some(moment.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp() + SignedDuration::from_mins(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use FaultKind::{Authentication, OutOfCredit, Transport, UsageLimit};

    #[test]
    fn each_providers_words_get_their_own_kind() {
        let cases = [
            (None, "Your access token could not be refreshed. Please log out and sign in again.", Authentication),
            (None, "Incorrect API key provided", Authentication),
            (None, "Your workspace is out of credits.", OutOfCredit),
            (None, "You hit your spend cap set by the owner of your workspace.", OutOfCredit),
            (Some(400), "Credit balance is too low", OutOfCredit),
            (None, "Billing or credits exhausted: no funds", OutOfCredit),
            (None, "You've hit your usage limit. Visit the site to purchase more credits", UsageLimit),
            (None, "Invalid API response after 3 retries: empty", Transport),
            (Some(500), "the rate limit service is down", Transport),
        ];
        for (status, detail, expected) in cases {
            assert_eq!(api_fault(status, detail).kind, expected, "{detail}");
        }
    }

    #[test]
    fn a_stated_reset_is_read_in_local_time() {
        let now = "2026-03-01T10:00+02:00[+02:00]".parse().unwrap();
        let cases = [
            ("Try again at 3:42 PM.", Some("2026-03-01T13:43:00Z")),
            ("or try again at Mar 3rd, 2026 9:05 AM.", Some("2026-03-03T07:06:00Z")),
            ("Try again in 1 day 2 hours 5 minutes.", Some("2026-03-02T10:05:00Z")),
            ("Please try again later.", None),
        ];
        for (detail, expected) in cases {
            assert_eq!(reset_time(detail, &now).map(|time| time.to_string()).as_deref(), expected, "{detail}");
        }
    }
}
