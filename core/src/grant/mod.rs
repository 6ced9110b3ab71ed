//! Authority that can only narrow. Every task holds the last link of a chain that begins with its user.

mod endorsement;
mod limits;

use serde::{Deserialize, Serialize};

pub use crate::journal::Spent;
pub use endorsement::Endorsement;
pub use limits::Limits;

use crate::keys::{PrivateKey, PublicKey};
use crate::{Code, Digest, Error, Result, TaskId};

pub const FORMAT: &str = "bid grant v1";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Party {
    /// A person, or whoever has the file. Nothing checks the name.
    Name(String),
    Task(TaskId),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub parent: Option<Digest>,
    pub issuer: Party,
    pub holder: Party,
    pub limits: Limits,
    /// Keeps the budgets of two grants with the same terms apart.
    pub nonce: String,
    /// It is no part of the link's digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endorsement: Option<Endorsement>,
}

/// It is never empty, and each link is known to follow from the one before.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(try_from = "Vec<Link>")]
pub struct Chain(Vec<Link>);

/// As `bidctl grant` prints it. Each link names its parent's digest, so one signature covers them all.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Grant {
    format: String,
    chain: Chain,
    signature: String,
}

pub fn exceeded(problem: impl Into<String>) -> Error {
    Error::new(Code::GrantExceeded, problem, "Ask for less, or ask whoever issued the grant for a wider one.")
}

impl Party {
    pub fn task(&self) -> Option<TaskId> {
        if let Self::Task(id) = self { Some(*id) } else { None }
    }
}

impl std::fmt::Display for Party {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Name(name) => write!(f, "{name:?}"),
            Self::Task(id) => id.fmt(f),
        }
    }
}

impl Link {
    fn new(parent: Option<Digest>, issuer: Party, holder: Party, limits: Limits) -> Self {
        Self { parent, issuer, holder, limits, nonce: uuid::Uuid::new_v4().simple().to_string(), endorsement: None }
    }

    pub fn digest(&self) -> Digest {
        let mut fields = serde_json::json!(Self { endorsement: None, ..self.clone() });
        fields.sort_all_objects();
        Digest::of(fields.to_string())
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} from {}: {}", self.holder, self.issuer, self.limits)?;
        self.endorsement.iter().try_for_each(|endorsement| write!(f, "; signed by {}", endorsement.key))
    }
}

impl TryFrom<Vec<Link>> for Chain {
    type Error = Error;

    fn try_from(links: Vec<Link>) -> Result<Self> {
        if links.iter().any(Link::is_forged) {
            return Err(exceeded("a link of the grant does not bear the signature that it claims"));
        }
        let mut links = links.into_iter();
        let root =
            links.next().filter(|root| root.parent.is_none()).ok_or_else(|| exceeded("the grant has no root"))?;
        links.try_fold(Self(vec![root]), Self::joined)
    }
}

impl Chain {
    pub fn root(user: &str, holder: Party, limits: Limits) -> Self {
        Self(vec![Link::new(None, Party::Name(user.into()), holder, limits)])
    }

    /// What `asked` leaves unset is inherited.
    pub fn narrowed(self, holder: Party, asked: Limits) -> Result<Self> {
        self.narrowed_as(holder, asked, uuid::Uuid::new_v4().simple().to_string())
    }

    pub(crate) fn narrowed_as(self, holder: Party, asked: Limits, nonce: String) -> Result<Self> {
        let limits = asked.or(&self.most_for(&holder)?);
        let link = Link::new(Some(self.last().digest()), self.last().holder.clone(), holder, limits);
        self.joined(Link { nonce, ..link })
    }

    fn joined(mut self, link: Link) -> Result<Self> {
        if link.parent != Some(self.last().digest()) || link.issuer != self.last().holder {
            return Err(exceeded("a link of the grant does not come from the one before it"));
        }
        if let Some(limit) = link.limits.wider_than(&self.most_for(&link.holder)?) {
            return Err(exceeded(format!(
                "a grant can only narrow, and this one widens the {limit} of: {}",
                self.limits()
            )));
        }
        self.0.push(link);
        Ok(self)
    }

    /// Each task below the first uses up a level.
    fn most_for(&self, holder: &Party) -> Result<Limits> {
        let mut limits = self.limits().clone();
        if let (Some(depth), Some(parent), Party::Task(_)) = (&mut limits.depth, self.tasks().last(), holder) {
            let hint = "Do the work in this task. The user sets the limit with `max_depth`, or a grant's --depth.";
            let too_deep =
                || Error::new(Code::GrantExceeded, format!("{parent} is as deep as tasks may be dispatched"), hint);
            *depth = depth.checked_sub(1).ok_or_else(too_deep)?;
        }
        Ok(limits)
    }

    pub fn links(&self) -> &[Link] {
        &self.0
    }

    pub fn last(&self) -> &Link {
        &self.0[self.0.len() - 1]
    }

    pub fn limits(&self) -> &Limits {
        &self.last().limits
    }

    pub fn holder(&self) -> &Party {
        &self.last().holder
    }

    /// Outermost first.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.0.iter().filter_map(|link| link.holder.task())
    }

    /// What its holder was given it from. A task that was given no grant has nothing above it.
    pub fn above(&self) -> Option<Self> {
        Some(Self(self.0[..self.0.len() - 1].to_vec())).filter(|above| !above.0.is_empty())
    }

    /// Whether `bidctl grant` had a part in it, and it is not merely the default.
    pub fn is_issued(&self) -> bool {
        self.0.iter().any(|link| link.holder.task().is_none())
    }

    /// The links that set a budget, and do not just pass one on.
    pub fn budgets(&self) -> impl Iterator<Item = &Link> {
        let mut inherited = (None, None);
        self.0.iter().filter(move |link| {
            let own = (link.limits.tokens, link.limits.cost_usd);
            std::mem::replace(&mut inherited, own) != own
        })
    }

    fn message(&self) -> String {
        format!("{FORMAT}\n{}\n", self.last().digest())
    }

    pub fn sign(self, key: &PrivateKey) -> Result<Grant> {
        Ok(Grant { format: FORMAT.into(), signature: key.sign(self.message().as_bytes())?, chain: self })
    }
}

impl Grant {
    pub fn open(&self, key: &PublicKey) -> Result<Chain> {
        if self.format == FORMAT && key.signed(self.chain.message().as_bytes(), &self.signature) {
            return Ok(self.chain.clone());
        }
        let hint = "A grant cannot be edited, and is good only for the BID_HOME that issued it.";
        Err(Error::new(Code::VerificationFailed, "the grant does not bear this journal's signature", hint))
    }
}
