//! Changes settings in `config.toml` and leaves the rest of the file as the user wrote it.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::Config;
use crate::{Code, Error, Result, create_private_dir, write_atomically};

/// Sets each dotted key, or removes it when its value is `None`. Nothing is written unless the result is valid.
pub fn edit(path: &Path, changes: &[(&str, Option<&str>)]) -> Result<()> {
    let source = super::read_optional(path)?;
    let document: DocumentMut = source.parse().map_err(|error: toml_edit::TomlError| {
        super::invalid(&source, path, error.span().map(|span| span.start), error.message())
    })?;
    let edited = |as_text| {
        let mut document = document.clone();
        for (key, value) in changes {
            let value = value.map(|text| typed(text, as_text));
            change(document.as_table_mut(), key, value).ok_or_else(|| refused(format!("there is no setting {key}")))?;
        }
        let (edited, keys) = (document.to_string(), changes.iter().map(|(key, _)| *key).collect::<Vec<_>>().join(", "));
        let problem = |error: Error| {
            // The line is one of a file that was never written.
            let cause = crate::regex!(r" line \d+: (.*)").captures(&error.message).map(|found| found[1].to_owned());
            refused(format!("cannot change {keys}: {}", cause.unwrap_or(error.message)))
        };
        Config::parse(&edited, path).map(|_| edited).map_err(problem)
    };
    // A model can be called 4.5.
    let edited = edited(false).or_else(|error| edited(true).map_err(|_| error))?;
    // Writing through a link keeps a config that lives in a dotfiles repository there.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    path.parent().map_or(Ok(()), create_private_dir)?;
    write_atomically(&path, edited.as_bytes())
}

/// A key that no config could have is refused, unless this one has it by mistake.
pub fn unset(path: &Path, key: &str) -> Result<()> {
    let mut alone = DocumentMut::new();
    change(alone.as_table_mut(), key, Some(Value::InlineTable(Default::default())));
    let is_unknown =
        toml::from_str::<Config>(&alone.to_string()).is_err_and(|error| error.message().starts_with("unknown field"));
    if is_unknown && Config::written(path, key)?.is_none() {
        return Err(refused(format!("there is no setting {key}")));
    }
    edit(path, &[(key, None)])
}

fn typed(text: &str, as_text: bool) -> Value {
    match text.parse() {
        Ok(value) if !as_text => value,
        _ => text.into(),
    }
}

fn change(table: &mut dyn TableLike, key: &str, value: Option<Value>) -> Option<()> {
    if let Some((name, rest)) = key.split_once('.') {
        let mut fresh = Table::new();
        fresh.set_implicit(true);
        return change(table.entry(name).or_insert(Item::Table(fresh)).as_table_like_mut()?, rest, value);
    }
    let Some(mut value) = value else {
        table.remove(key);
        return Some(());
    };
    let slot = table.entry(key).or_insert(Item::None);
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = Item::Value(value);
    Some(())
}

fn refused(message: String) -> Error {
    Error::new(Code::InvalidSetting, message, "Nothing was changed. docs/configuration.md lists every setting.")
}
