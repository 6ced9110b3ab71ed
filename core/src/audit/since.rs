//! Holding a proof to the checkpoints that an auditor has kept.

use super::checkpoint::Checkpoint;
use crate::keys::PublicKey;
use crate::{Code, Error, Result};

/// Whether the `lineage` of a proof includes the newest checkpoint in `file`. It is refused if it is older, or if it
/// contradicts any of them.
pub(super) fn continues(lineage: &[Checkpoint], file: &str, key: &PublicKey) -> Result<bool> {
    let witnessed = Checkpoint::open_all(&super::plain(file), key).map_err(|error| {
        let message = format!("the file for --since holds no checkpoints of this key: {}", error.message);
        Error::new(error.code, message, "Give what `bidctl audit checkpoint` printed, or a witness's file of those.")
    })?;
    let newest = witnessed.iter().map(|(_, checkpoint)| checkpoint.size).max().unwrap_or(0);
    if lineage.first().is_none_or(|own| own.size < newest) {
        let hint = "Ask for a new one. For a grant, that is what `bidctl audit evidence --grant FILE` prints.";
        return Err(Error::new(
            Code::VerificationFailed,
            format!("it is older than the checkpoint of {newest} entries"),
            hint,
        ));
    }
    let is_contradicted =
        |own: &&Checkpoint| witnessed.iter().any(|(_, it)| it.size == own.size && it.root != own.root);
    if let Some(Checkpoint { size, .. }) = lineage.iter().find(is_contradicted) {
        let message = format!("its journal has another first {size} entries than your checkpoint");
        return Err(Error::new(
            Code::VerificationFailed,
            message,
            "It was rewritten, or restored from an older backup.",
        ));
    }
    Ok(lineage.iter().any(|own| own.size == newest))
}
