use clap::{ArgGroup, Args, Subcommand, ValueEnum};

use super::list::List;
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
    #[command(alias = "ls")]
    List(List),
    /// Wait until a task ends or needs you, and exit with its outcome. Of several, the first that did not complete decides
    #[command(after_help = EXIT_CODES)]
    Wait {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Give up after this long. The task goes on
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<std::time::Duration>,
    },
    /// Show what a task did
    Logs(Logs),
    /// Print the task's report
    Report { id: String },
    /// Make the task's decisions again from its record, with no model, and exit 1 if one differs
    Replay {
        /// The task, or a file from `bidctl audit evidence`
        #[arg(value_name = "ID|EVIDENCE")]
        task: String,
        /// Stop after this entry
        #[arg(long, value_name = "N")]
        until: Option<u32>,
        /// Also run each check again, sandboxed, on the snapshot that it ran on
        #[arg(long)]
        live_checks: bool,
    },
    /// Print a Mermaid flowchart of what ran
    Graph { id: String },
    /// Show the task's changes as a patch
    Diff {
        id: String,
        /// Only count the lines of each file
        #[arg(long)]
        stat: bool,
        #[arg(long = "color", alias = "colour", value_name = "WHEN", default_value = "auto")]
        colour: Colour,
    },
    /// Correct a task that is under way, or go on with one that has stopped, in the same session and folder
    Send {
        id: String,
        /// Or - to read it from standard input
        message: String,
        /// Cut the present turn short, instead of waiting for its end
        #[arg(long)]
        interrupt: bool,
    },
    /// Open the agent's own interface on a stopped task's session and folder. What you change there counts
    Attach { id: String },
    /// Merge an isolated task's work with the project as it is now. Its executor settles conflicts, and the checks run again
    Rebase { id: String },
    /// Take the task's changes back, and keep edits made since
    Undo {
        id: String,
        #[command(flatten)]
        settle: Settle,
    },
    /// Bring back what an undo took away
    Redo {
        id: String,
        #[command(flatten)]
        settle: Settle,
    },
    /// Merge an isolated task's changes into the project, or commit a task's changes to a branch
    Apply(Apply),
    /// Put files back as they were before a rework or an undo reverted them
    Restore {
        id: String,
        /// Only say what would change
        #[arg(long)]
        dry_run: bool,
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
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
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
    Close {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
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
pub struct Logs {
    /// [default: the newest task]
    pub id: Option<String>,
    /// Keep printing until the task stops
    #[arg(long, short)]
    pub follow: bool,
    /// Show everything: prompts, bookkeeping and programs' own output. --json does too, with one object a line
    #[arg(long)]
    pub raw: bool,
    /// Follow it, and show a model's text as it is written
    #[arg(long)]
    pub stream: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Colour {
    Auto,
    Always,
    Never,
}

#[derive(Args)]
pub struct Settle {
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Write what does not merge between conflict markers
    #[arg(long)]
    pub markers: bool,
    /// Leave this file or folder as the project has it. Repeatable
    #[arg(long, value_name = "PATH")]
    pub keep: Vec<String>,
}

#[derive(Args)]
pub struct Apply {
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<String>,
    #[command(flatten)]
    pub settle: Settle,
    /// Make one commit on this new branch, and leave your files and your index alone
    #[arg(long, value_name = "NAME", conflicts_with_all = ["markers", "keep"])]
    pub branch: Option<String>,
    /// Also push the branch, and open a pull request with gh
    #[arg(long, requires = "branch")]
    pub pr: bool,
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

fn seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok())
        .ok_or("use a number of seconds")
}
