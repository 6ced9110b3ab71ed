//! One-time links, and the sessions that they become. Both hold the user's secrets, so they stay in memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bid_core::Digest;
use bid_core::api::Actor;
use jiff::{SignedDuration, Timestamp};

use super::secret;
use crate::lock;

const LINK_LIFE: SignedDuration = SignedDuration::from_mins(10);
const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Default)]
pub struct Sessions {
    links: Mutex<Passes>,
    open: Mutex<Passes>,
}

/// By their secrets' digests, so that the time of a lookup tells nothing.
#[derive(Default)]
struct Passes(HashMap<Digest, (Arc<Actor>, Timestamp)>);

impl Sessions {
    pub fn invite(&self, actor: Actor) -> String {
        lock(&self.links).issue(Arc::new(actor), Timestamp::now(), LINK_LIFE)
    }

    /// Spends a link, and gives its session's token.
    pub fn redeem(&self, link: &str) -> Option<String> {
        let (actor, _) = lock(&self.links).valid_at(Timestamp::now()).remove(&Digest::of(link))?;
        Some(lock(&self.open).issue(actor, Timestamp::now(), SESSION_LIFE))
    }

    pub fn actor(&self, token: &str) -> Option<Arc<Actor>> {
        lock(&self.open).valid_at(Timestamp::now()).get(&Digest::of(token)).map(|(actor, _)| actor.clone())
    }
}

impl Passes {
    fn issue(&mut self, actor: Arc<Actor>, now: Timestamp, life: SignedDuration) -> String {
        let secret = secret();
        self.valid_at(now).insert(Digest::of(&secret), (actor, now + life));
        secret
    }

    fn valid_at(&mut self, now: Timestamp) -> &mut HashMap<Digest, (Arc<Actor>, Timestamp)> {
        self.0.retain(|_, (_, expiry)| *expiry > now);
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_lasts_for_its_life_and_no_longer() {
        let (mut passes, now) = (Passes::default(), Timestamp::UNIX_EPOCH);
        passes.issue(Arc::new(Actor { dir: None, env: Default::default() }), now, LINK_LIFE);
        assert_eq!([9, 10].map(|minutes| passes.valid_at(now + SignedDuration::from_mins(minutes)).len()), [1, 0]);
    }
}
