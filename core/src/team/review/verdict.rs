//! Reading a Reviewer's verdict. An accept has to be exact, since a misread one lets wrong work through.

use crate::{regex, text};

const UNREADABLE: &str = "Reply ACCEPT on a line of its own, or REWORK and then a line with Reason: and the mistake.";

/// `None` for an accept, and the reason for a rework. The error is what to tell a Reviewer that said neither, or both.
pub fn objection(reply: &str) -> Result<Option<String>, String> {
    let accepts = regex!(r"(?m)^[ \t#*_`]*(?i:(?:final )?(?:verdict|decision)[:* ]+)?(?:ACCEPT|Accept)[ \t*_`.]*\r?$")
        .is_match(reply);
    let objects = regex!(r"(?im)^\W*(?:(?:final )?(?:verdict|decision)\W+)?(?:rework|reject(?:ed)?)\b").is_match(reply);
    if accepts == objects {
        return Err(UNREADABLE.into());
    }
    let reason = regex!(r"(?is)reason\W*:[\s*]*(.+)").captures(reply).and_then(|found| found.get(1));
    Ok(objects.then(|| text::clip(reason.map_or(reply, |reason| reason.as_str()).trim(), 1000)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_accept_accepts() {
        for reply in ["ACCEPT", "\n**Verdict:** ACCEPT\r\nReason: no rework needed", "It is right.\n\nAccept."] {
            assert_eq!(objection(reply), Ok(None), "{reply}");
        }
        assert_eq!(objection("## REWORK\r\n**Reason:** I cannot accept x"), Ok(Some("I cannot accept x".into())));
        assert!(matches!(objection("REJECT. This is wrong.\n- Accepted values are never checked."), Ok(Some(_))));
        for reply in ["", "I cannot ACCEPT", "ACCEPT\nREWORK", "ACCEPT?", "Accept only after the off-by-one is fixed."]
        {
            assert!(objection(reply).is_err(), "{reply}");
        }
    }

    #[test]
    fn no_fuzzed_reply_accepts_once_an_objection_opens_it() {
        crate::fuzz::run(&["**Verdict:** ACCEPT", "- Accepted values are never checked.", "Fine.\nACCEPT."], |reply| {
            assert_ne!(objection(&format!("REJECT.\n{reply}")), Ok(None));
            objection(reply) == Ok(None)
        });
    }
}
