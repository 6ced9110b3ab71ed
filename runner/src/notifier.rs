//! Telling the user that a task has ended or needs them. Nothing ever waits for this.

use std::sync::Arc;
use std::time::Duration;

use bid_adapters::desktop::{Desktop, Dialog, Notice, Response};
use bid_core::TaskId;
use bid_core::api::Instruction;
use bid_core::config::{Config, NotificationSettings, Variables};
use bid_core::outcome::{Question, QuestionKind, State};
use bid_core::task::Task;
use bid_core::text::one_line;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::commands::lifecycle;
use crate::{Runner, blocking};

/// What ends within this of the first is told with it.
const GATHER: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_secs(4);
const DIALOGS_AT_ONCE: usize = 3;
const TOLD: [State; 4] = [State::InputRequired, State::NeedsRecovery, State::Failed, State::Completed];

pub struct Notification {
    id: TaskId,
    state: State,
    title: String,
    summary: String,
    question: Option<Question>,
    env: Variables,
}

impl Notification {
    pub fn of(task: &Task) -> Option<Self> {
        if !TOLD.contains(&task.state) {
            return None;
        }
        let outcome = task.outcome.as_ref()?;
        let mut env = task.spec.own_variables();
        env.0.extend(task.spec.desktop.0.clone());
        let (summary, question) = (one_line(&outcome.summary, 200), outcome.question.clone());
        Some(Self { id: task.id, state: task.state, title: task.spec.headline(), summary, question, env })
    }

    fn notice(&self) -> Notice {
        let detail = self.question.as_ref().map_or(self.summary.clone(), |question| one_line(&question.text, 400));
        Notice { title: format!("{} {}", self.id, words(self.state)), body: format!("{}\n{detail}", self.title) }
    }

    fn dialog(&self, settings: &NotificationSettings) -> Option<Dialog> {
        let (question, mut notice) = (self.question.as_ref()?, self.notice());
        let limit = Duration::from_secs(settings.dialog_timeout.get().into());
        let (buttons, timeout) = match (question.kind, &question.options[..]) {
            (QuestionKind::Choice, [first, second]) => {
                notice.body.extend([first, second].map(|option| format!("\n{}: {}", option.label, option.description)));
                ([first.label.clone(), second.label.clone()], limit)
            }
            // Users walk away, so it stays for as long as the request does.
            (QuestionKind::Permission, _) => {
                notice.body += "\nApproving lets it run once outside any sandbox.";
                let left = question.expires_at.and_then(|time| time.duration_since(Timestamp::now()).try_into().ok());
                (["Deny", "Approve"].map(str::to_owned), left.unwrap_or(limit))
            }
            _ => return None,
        };
        Some(Dialog { notice, buttons, first_is_default: question.kind == QuestionKind::Permission, timeout })
    }
}

fn words(state: State) -> String {
    match state {
        State::InputRequired => "needs your answer".into(),
        State::NeedsRecovery => "needs recovery".into(),
        other => other.to_string(),
    }
}

fn merged(burst: &[Notification]) -> Notice {
    let line = |state: &State| {
        let ids: Vec<_> = burst
            .iter()
            .filter(|notification| notification.state == *state)
            .map(|notification| notification.id.to_string())
            .collect();
        (!ids.is_empty()).then(|| format!("{} ({}): {}", words(*state), ids.len(), one_line(&ids.join(", "), 100)))
    };
    match burst {
        [only] => only.notice(),
        _ => Notice {
            title: format!("{} tasks", burst.len()),
            body: Vec::from_iter(TOLD.iter().filter_map(line)).join("\n"),
        },
    }
}

pub async fn run(runner: Arc<Runner>, mut inbox: UnboundedReceiver<Notification>) {
    let dialogs = Arc::new(Semaphore::new(DIALOGS_AT_ONCE));
    while let Some(first) = inbox.recv().await {
        tokio::time::sleep(GATHER).await;
        let settings = blocking(|| Config::load(&runner.home.config)).unwrap_or_default().notifications;
        let mut burst = Vec::new();
        for notification in [first].into_iter().chain(std::iter::from_fn(|| inbox.try_recv().ok())) {
            // It may have been answered in a terminal meanwhile.
            if notification.question.is_some()
                && !runner.task(notification.id).is_ok_and(|handle| handle.read(|task| is_open(task, &notification)))
            {
                continue;
            }
            match notification
                .dialog(&settings)
                .and_then(|dialog| Some((dialog, dialogs.clone().try_acquire_owned().ok()?)))
            {
                Some((dialog, place)) => {
                    let (runner, settings) = (runner.clone(), settings.clone());
                    tokio::spawn(async move { (ask(&runner, &settings, &notification, &dialog).await, place) });
                }
                None => burst.push(notification),
            }
        }
        if let Some(newest) = burst.last() {
            Desktop { via: settings.via, env: &newest.env }.notify(&merged(&burst)).await;
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn is_open(task: &Task, notification: &Notification) -> bool {
    task.question().map(|open| &open.id) == notification.question.as_ref().map(|asked| &asked.id)
}

async fn ask(runner: &Arc<Runner>, settings: &NotificationSettings, notification: &Notification, dialog: &Dialog) {
    let Ok(handle) = runner.task(notification.id) else { return };
    let moot = async {
        tokio::select! {
            () = handle.until(|task| !is_open(task, notification)) => {}
            () = runner.stopped() => {}
        }
    };
    let button = match (Desktop { via: settings.via, env: &notification.env }).ask(dialog, moot).await {
        Response::Button(button) => button,
        Response::Dismissed if dialog.first_is_default => 0,
        Response::Dismissed | Response::NotShown => return,
    };
    let (answer, input) =
        (Some(dialog.buttons[button].clone()), notification.question.as_ref().map(|asked| asked.id.clone()));
    if let Err(error) = lifecycle::respond(runner, &handle, &Instruction { answer, input, ..Instruction::default() }) {
        tracing::info!(task = %notification.id, %error, "a dialog's answer came too late");
    }
}
