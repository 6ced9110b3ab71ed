//! A model's text, as it is written.

use bid_core::TaskId;
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use http_body_util::BodyExt;
use serde::Serialize;

use crate::client::Client;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Piece {
    Delta {
        text: String,
    },
    /// The text so far is void, and the reply begins again.
    Restart,
    /// Something else has happened, so the reply is over.
    End,
}

/// Passes on each piece, and never returns. The text is a preview of what gets recorded, so losing it is no error.
pub async fn preview<T>(client: &Client, id: TaskId, mut show: impl FnMut(Piece)) -> T {
    if let Ok(body) = client.stream(&format!("/v1/tasks/{id}/events")).await {
        let (mut events, mut is_open) = (body.into_data_stream().eventsource(), false);
        while let Some(Ok(event)) = events.next().await {
            let data: serde_json::Value = serde_json::from_str(&event.data).unwrap_or_default();
            match (event.event.as_str(), data["text"].as_str()) {
                ("delta", Some(text)) => show(Piece::Delta { text: text.into() }),
                ("restart", _) => show(Piece::Restart),
                _ if is_open => show(Piece::End),
                _ => {}
            }
            is_open = event.event == "delta";
        }
    }
    std::future::pending().await
}

impl Piece {
    pub fn text(&self) -> &str {
        match self {
            Self::Delta { text } => text,
            Self::Restart => "\n[the reply begins again]\n",
            Self::End => "\n",
        }
    }
}
