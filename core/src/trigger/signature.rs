//! Checking a webhook's signature, over its raw bytes and in constant time.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::Digest;

const TOLERANCE_SECONDS: u64 = 300;
const MOST_SIGNATURES: usize = 8;

/// The delivery's id, if it is signed with `secret`. The headers' names are in lower case.
pub fn verify(secret: &str, headers: &BTreeMap<String, String>, body: &[u8], now: Timestamp) -> Option<String> {
    if let Some(signatures) = headers.get("webhook-signature") {
        let (id, time) = (headers.get("webhook-id")?, headers.get("webhook-timestamp")?);
        if time.parse::<i64>().ok()?.abs_diff(now.as_second()) > TOLERANCE_SECONDS {
            return None;
        }
        // The standard writes a secret in base64. Some senders use its text as it is.
        let decoded = STANDARD.decode(secret.trim_start_matches("whsec_")).ok();
        let keys =
            Vec::from_iter(decoded.as_deref().into_iter().chain([secret.as_bytes()]).filter(|key| !key.is_empty()));
        let signed = [id.as_bytes(), b".", time.as_bytes(), b".", body].concat();
        let given = signatures.split(' ').filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok());
        let mut given = given.take(MOST_SIGNATURES);
        return given.any(|signature| keys.iter().any(|key| matches(key, &signed, &signature))).then(|| id.clone());
    }
    // GitHub does not sign its delivery's id, so anyone who saw one delivery could send it again under another.
    let signature = hex::decode(headers.get("x-hub-signature-256")?.strip_prefix("sha256=")?).ok()?;
    matches(secret.as_bytes(), body, &signature).then(|| Digest::of(body).to_string())
}

fn matches(key: &[u8], signed: &[u8], signature: &[u8]) -> bool {
    Hmac::<Sha256>::new_from_slice(key).is_ok_and(|mac| mac.chain_update(signed).verify_slice(signature).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect()
    }

    /// The vector is the one that the Standard Webhooks libraries are tested with.
    #[test]
    fn a_standard_signature_holds_for_its_id_its_body_and_five_minutes() {
        let (secret, body, sent) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", r#"{"test": 2432232314}"#, 1_614_265_330);
        let signature = "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
        let id = "msg_p5jXN8AQM9LWM0D4loKWxJek";
        let cases = [
            (id, body, 300, true),
            (id, body, -300, true),
            (id, body, 301, false),
            ("msg", body, 0, false),
            (id, "{}", 0, false),
        ];
        for (id, body, delay, holds) in cases {
            let given =
                headers(&[("webhook-id", id), ("webhook-timestamp", "1614265330"), ("webhook-signature", signature)]);
            let found = verify(secret, &given, body.as_bytes(), Timestamp::from_second(sent + delay).unwrap());
            assert_eq!(found, holds.then(|| id.into()), "{id} {body} {delay}");
        }
    }

    /// The vector is from GitHub's guide to validating deliveries.
    #[test]
    fn a_github_delivery_is_known_by_its_body() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let check = |signature: &str, body: &[u8]| {
            verify(
                "It's a Secret to Everybody",
                &headers(&[("x-hub-signature-256", signature)]),
                body,
                Timestamp::now(),
            )
        };
        assert_eq!(check(signature, b"Hello, World!"), Some(Digest::of("Hello, World!").to_string()));
        assert_eq!(
            [check(signature, b"Hello"), check(&signature[..15], b"Hello, World!"), check("sha256=", b"")],
            [None, None, None]
        );
    }
}
