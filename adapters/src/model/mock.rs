//! The stand-in behind `BID_BACKEND=mock`. It does no task: it walks the loop, and writes one labelled file an item.

use bid_core::Digest;
use bid_core::model::{Ending, ModelRequest, Reply};
use bid_core::run::Role;

pub fn reply(request: &ModelRequest) -> Reply {
    let asked = request.messages.last().map_or("", |message| &message.content);
    let suggested = asked.rsplit_once("in order, reply:\n").and_then(|(_, rest)| rest.split("\n\n").next());
    let text = match request.role {
        Role::Manager => suggested.unwrap_or("- mock: an item from the scripted stand-in").into(),
        Role::Reviewer => "ACCEPT".into(),
        _ if request.messages.len() > 2 => "Done".into(),
        _ => format!("WRITE mock-{}.txt\nWritten by BID_BACKEND=mock.\nEND WRITE\nDone", Digest::of(asked).short()),
    };
    Reply::new(text, Ending::Complete)
}
