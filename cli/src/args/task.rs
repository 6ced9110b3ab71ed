use bid_core::outcome::State;
use clap::{ArgGroup, Args, Subcommand};

use super::{Options, Place, Request};

pub const EXIT_CODES: &str = "Exit codes: 0 completed, 3 needs_recovery, 4 input_required, 5 failed, 6 closed, \
    124 timed out, 130 detached, 2 usage error, 1 any other error";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TaskCommand {
    /// Submit a task, and print its id once it is on disk
    Submit(Request),
    /// Show a task. A bare code means its newest iteration
    Status { id: String },
    /// List tasks, newest first
    List {
        /// Only tasks in this state
        #[arg(long, alias = "status", value_parser = state)]
        state: Option<State>,
        /// How many to show; 0 shows all
        #[arg(long, default_value_t = 100)]
        limit: u32,
        /// Start below this task, for the next page
        #[arg(long, value_name = "ID")]
        before: Option<String>,
        /// Keep a live table up, with the tasks that need you first
        #[arg(long, conflicts_with = "before")]
        watch: bool,
    },
    /// Wait until a task ends or needs you, and exit with its outcome
    #[command(after_help = EXIT_CODES)]
    Wait {
        id: String,
        /// Give up after this long. The task goes on
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<std::time::Duration>,
    },
    /// Show what happened, with every prompt, reply and program's output. With --json, one object a line
    Logs {
        id: String,
        /// Keep printing until the task stops
        #[arg(long, short)]
        follow: bool,
    },
    /// Print the task's report
    Report { id: String },
    /// Show the task's changes as a patch
    Diff { id: String },
    /// Take the task's changes back, and keep edits made since
    Undo(Rewrite),
    /// Bring back what an undo took away
    Redo(Rewrite),
    /// Merge an isolated task's changes into the project
    Apply(Rewrite),
    /// Put files back as they were before a rework or an undo reverted them
    Restore {
        #[command(flatten)]
        rewrite: Rewrite,
        /// As `task status` lists them
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// Answer the task's question
    Respond(Respond),
    /// Continue a finished task's work as its next iteration
    #[command(group(ArgGroup::new("request").required(true)))]
    Handoff {
        id: String,
        /// What to do next, or - to read it from standard input
        #[arg(group = "request")]
        prompt: Option<String>,
        #[arg(long, group = "request", hide = true)]
        message: Option<String>,
        #[arg(long, hide = true)]
        dispatch: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Give a task that is not running to another executor
    Reassign {
        id: String,
        #[arg(long, alias = "to", value_name = "NAME")]
        executor: String,
    },
    /// Continue a task that needs recovery from where it stopped
    #[command(group(ArgGroup::new("word")))]
    Recover {
        id: String,
        /// The step whose outcome is unknown did happen, so go on from it
        #[arg(long, group = "word")]
        happened: bool,
        /// It did not happen, so run it
        #[arg(long, group = "word")]
        not_happened: bool,
        /// Which step, if several are unknown
        #[arg(long, requires = "word")]
        step: Option<String>,
        /// What the step would have printed, for later steps that use it
        #[arg(long, requires = "word", conflicts_with = "not_happened")]
        output: Option<String>,
    },
    /// Start a failed or closed task again, on the files as they are now
    Retry { id: String },
    /// End a live task and its processes. Its work is kept
    Close { id: String },
    /// Delete a finished chain's records. Its deliverables are kept
    Delete {
        id: String,
        /// Only list the iterations
        #[arg(long)]
        dry_run: bool,
        /// Also throw away isolated work that was never applied
        #[arg(long)]
        discard_unapplied: bool,
    },
    /// Create a task that waits for `task dispatch`. Takes AgentBC's flags too
    #[command(group(ArgGroup::new("request").required(true).multiple(true).args(["prompt", "title"])))]
    Create {
        /// What to do [default: the title]
        prompt: Option<String>,
        /// Start it at once
        #[arg(long)]
        dispatch: bool,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        options: Options,
    },
    /// Start a task that was created, has failed or needs recovery
    Dispatch { id: String },
}

#[derive(Args)]
pub struct Rewrite {
    pub id: String,
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("reply").required(true)))]
pub struct Respond {
    pub id: String,
    /// Text; a choice's label or number; or approve or deny
    #[arg(group = "reply")]
    answer: Option<String>,
    /// The question that this answers. Needed from a task's second question on
    #[arg(long, value_name = "QUESTION_ID")]
    pub input: Option<String>,
    #[arg(long, group = "reply", hide = true)]
    message: Option<String>,
    #[arg(long, alias = "approve-full", group = "reply", hide = true)]
    approve: bool,
    #[arg(long, group = "reply", hide = true)]
    deny: bool,
}

impl Respond {
    pub fn text(&self) -> String {
        let verdict = if self.approve { "approve" } else { "deny" };
        self.answer.as_deref().or(self.message.as_deref()).unwrap_or(verdict).to_owned()
    }
}

fn state(text: &str) -> Result<State, &'static str> {
    text.parse().map_err(|_| "use pending, running, input_required, completed, failed, needs_recovery or closed")
}

fn seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok())
        .ok_or("use a number of seconds")
}
