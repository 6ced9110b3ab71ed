//! Side effects that happen at most once: the steps of a flow, and the effects that an agent may call by name.
//!
//! A [`Definition`] is frozen at submit. Each time a step comes up it becomes an [`Act`], with its arguments fixed.
//! [`Progress`] folds what became of the acts, and says which moves may come next, live and in an audit alike.

pub mod analysis;
mod approval;
mod condition;
mod decide;
mod definition;
mod event;
mod file;
mod graph;
mod moves;
mod progress;
mod requests;
mod text;
mod view;
mod work;

pub use approval::{Decision, Gate, Request, Tally};
pub use condition::{Condition, Emission, Sighting};
pub(crate) use decide::decide;
pub use definition::{Declared, Definition, Safety, Span, Step};
pub use event::{EffectEvent, Ending, Verdict, Witness};
pub use file::{EXAMPLE, Form};
pub use progress::{Act, Phase, Progress};
pub use view::{ActState, ActView, GateView};
pub use work::{Command, Deed, Delegation, Http, NOT_HAPPENED, Operation, UNKNOWN, Work};
