//! Issuing grants, and holding tasks to them.

use std::sync::Arc;

use bid_core::api::{GrantRequest, GrantView, RevokeRequest, Submission};
use bid_core::audit::{journal_key, public_key};
use bid_core::authority::GrantEvent;
use bid_core::config::{Config, Permission, Variables};
use bid_core::grant::{Chain, Grant, Limits, Link, Party, Spent, exceeded};
use bid_core::journal::Journal;
use bid_core::outcome::State;
use bid_core::spec::Spec;
use bid_core::{Code, Error, Home, IoContext, Result, TaskId, limits};
use jiff::Timestamp;

use crate::authority::Standing;
use crate::blocking;
use crate::tasks::{Handle, Tasks};

fn user(env: &Variables) -> &str {
    env.get("USER").unwrap_or("the user")
}

fn withdrawn(why: String) -> Error {
    Error::new(Code::GrantExceeded, why, "Ask whoever issued it for a new one, and give that with --grant.")
}

pub struct Grants {
    home: Home,
    journal: Arc<Journal>,
    tasks: Arc<Tasks>,
    pub standing: Standing,
}

impl Grants {
    pub fn new(home: Home, journal: Arc<Journal>, tasks: Arc<Tasks>) -> Self {
        Self { home, standing: Standing::new(journal.clone()), journal, tasks }
    }

    /// `None` for a task of some other home's, or one that has been deleted.
    pub fn caller(&self, id: Option<TaskId>) -> Result<Option<Arc<Handle>>> {
        match id.map(|id| blocking(|| self.tasks.load(self.journal.resolve(id.into())?))).transpose() {
            Err(error) if error.code == Code::UnknownTask => Ok(None),
            found => found,
        }
    }

    pub fn issue(
        &self,
        GrantRequest { holder, from, mut limits, env }: GrantRequest,
        caller: Option<&Handle>,
    ) -> Result<Grant> {
        limits::require_at_most("the holder's name", holder.len(), limits::KEY_BYTES)?;
        for folder in limits.folders.iter_mut().flatten() {
            *folder = folder.canonicalize().at("find", &folder)?;
        }
        let config = Config::load(&self.home.config)?;
        limits.executors.iter().flatten().try_for_each(|name| config.kind_of(name).map(drop))?;
        let chain = match self.authority(from.as_ref(), caller)? {
            Some(chain) => chain.narrowed(Party::Name(holder), limits)?,
            None => {
                let (permission, effects, depth) =
                    (Some(Permission::Safe), Some(Default::default()), Some(config.max_depth));
                Chain::root(
                    user(&env),
                    Party::Name(holder),
                    limits.or(&Limits { permission, effects, depth, ..Limits::default() }),
                )
            }
        };
        self.require_in_force(&chain)?;
        blocking(|| chain.sign(&journal_key(&self.home)?))
    }

    pub fn describe(&self, grant: &Grant) -> Result<GrantView> {
        let chain = self.open(grant)?;
        let spent = self.spent(&chain)?;
        Ok(GrantView { lapse: self.require_in_force(&chain).err().map(|error| error.message), spent, chain })
    }

    /// Against its innermost budget, if it has one.
    pub fn spent(&self, chain: &Chain) -> Result<Option<Spent>> {
        Ok(self.spending(chain)?.last().map(|(_, spent)| *spent))
    }

    /// Withdraws a grant and all that were made from it. A task that was given a grant may withdraw only those that it made.
    pub fn revoke(
        &self,
        RevokeRequest { grant, reason }: &RevokeRequest,
        caller: Option<&Handle>,
    ) -> Result<GrantView> {
        limits::require_at_most("the reason", reason.as_ref().map_or(0, String::len), limits::PROMPT_BYTES)?;
        let chain = self.open(grant)?;
        if caller.is_none_or(|caller| chain.tasks().all(|task| task != caller.id)) {
            require_unrestricted(caller)?;
        }
        let revoked = GrantEvent::Revoked { link: chain.last().digest(), reason: reason.clone() };
        self.standing.change(|authority| {
            Ok(authority.lapse(&chain).is_none_or(|it| !it.binds_running).then(|| revoked.clone()))
        })?;
        self.describe(grant)
    }

    /// The chain of a grant that this home signed.
    pub fn open(&self, grant: &Grant) -> Result<Chain> {
        blocking(|| grant.open(&public_key(&self.home)?))
    }

    /// A task cannot get out from under its own grant by showing another.
    fn authority(&self, shown: Option<&Grant>, caller: Option<&Handle>) -> Result<Option<Chain>> {
        let own = caller.map(|caller| caller.read(|task| task.spec.grant.clone()));
        let shown = shown.map(|grant| self.open(grant)).transpose()?;
        match (shown, own) {
            (Some(shown), Some(own)) if !shown.links().starts_with(own.links()) => {
                Err(exceeded(format!("{} can pass on only grants that it made from its own", own.holder())))
            }
            (shown, own) => Ok(shown.or(own)),
        }
    }

    /// The grant of a new task. An iteration goes on under what the `earlier` one was given.
    pub fn grant_for(
        &self,
        id: TaskId,
        config: &Config,
        submission: &Submission,
        earlier: Option<&Spec>,
    ) -> Result<Chain> {
        let given = match &submission.ladder {
            Some(name) => Some(self.standing.read(|authority| authority.ladder(name)?.grant())??),
            None => self.authority(submission.grant.as_ref(), self.caller(submission.parent)?.as_deref())?,
        };
        let Some(chain) = given.or_else(|| earlier?.grant.above()) else {
            let limits = Limits { depth: Some(config.max_depth), ..Limits::default() };
            return Ok(Chain::root(user(&submission.env), Party::Task(id), limits));
        };
        self.require_in_force(&chain)?;
        // The user may continue a child whose parent is closed. The parent's own processes may not.
        if submission.parent.is_some() || submission.grant.is_some() {
            chain.tasks().try_for_each(|above| self.require_open(above))?;
        }
        chain.narrowed(Party::Task(id), Limits::default())
    }

    fn require_open(&self, id: TaskId) -> Result<()> {
        if self.caller(Some(id))?.is_some_and(|handle| handle.read(|task| task.closing || task.state == State::Closed))
        {
            return Err(exceeded(format!("{id} has been closed, and its grant with it")));
        }
        Ok(())
    }

    pub fn require_granted(&self, spec: &Spec) -> Result<()> {
        let is_lent = |parent: Arc<Handle>| {
            parent.read(|task| {
                spec.dir.starts_with(task.spec.workdir()) && (task.spec.managed || task.spec.copy.is_some())
            })
        };
        if !(spec.managed
            || spec.grant.limits().allows_folder(&spec.dir)
            || self.caller(spec.parent)?.is_some_and(is_lent))
        {
            return Err(exceeded(format!("the grant does not allow the folder {}", spec.dir.display())));
        }
        spec.require_granted()
    }

    pub fn require_in_force(&self, chain: &Chain) -> Result<()> {
        if chain.limits().has_expired(Timestamp::now()) {
            return Err(Error { hint: "Make one with a later --expires.".into(), ..exceeded("the grant has expired") });
        }
        if chain.is_issued()
            && let Some(lapse) = self.standing.read(|authority| authority.lapse(chain).cloned())?
        {
            return Err(withdrawn(lapse.why));
        }
        self.exhaustion(chain)?.map_or(Ok(()), |words| Err(exceeded(words)))
    }

    /// Refuses a caller that has lost its grant, unless it is undoing a step.
    pub fn require_not_withdrawn(&self, caller: TaskId) -> Result<()> {
        let Some(task) = self.caller(Some(caller))?.map(|handle| handle.task()) else { return Ok(()) };
        if task.effects().open().any(|(_, step_run)| step_run.undoes.is_some()) {
            return Ok(());
        }
        self.standing.withdrawal(&task.spec.grant)?.map_or(Ok(()), |why| Err(withdrawn(why)))
    }

    fn spending<'a>(&self, chain: &'a Chain) -> Result<Vec<(&'a Link, Spent)>> {
        chain.budgets().map(|link| Ok((link, blocking(|| self.journal.spent(link.digest()))?))).collect()
    }

    pub fn exhaustion(&self, chain: &Chain) -> Result<Option<String>> {
        Ok(self.spending(chain)?.into_iter().find_map(|(link, spent)| link.limits.exhaustion(spent)))
    }

    pub fn dollars_left(&self, chain: &Chain) -> Result<Option<f64>> {
        let left = |(link, spent): (&Link, Spent)| Some(link.limits.cost_usd? - spent.cost_usd);
        Ok(self.spending(chain)?.into_iter().filter_map(left).reduce(f64::min))
    }
}

/// Holds a task that was given a grant to acting on itself and the tasks below it.
pub fn require_reach(caller: &Handle, target: &Handle) -> Result<()> {
    let is_below = target.read(|task| task.spec.grant.tasks().any(|above| above == caller.id));
    if !is_below && caller.read(|task| task.spec.grant.is_issued()) {
        return Err(exceeded(format!("{} was not dispatched under the grant of {}", target.id, caller.id)));
    }
    Ok(())
}

/// Refuses a task that was given a grant, for what belongs to the whole Runner. No grant covers that.
pub fn require_unrestricted(caller: Option<&Handle>) -> Result<()> {
    match caller {
        Some(caller) if caller.read(|task| task.spec.grant.is_issued()) => {
            Err(exceeded(format!("the grant of {} covers only its own tasks", caller.id)))
        }
        _ => Ok(()),
    }
}
