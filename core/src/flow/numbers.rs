//! Keeping numbers as they were written: `1.10` is a version as often as it is a quantity, and a long id is no float.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The text of each number that would be printed differently once it is parsed, by its JSON pointer.
pub type Spellings = BTreeMap<String, String>;

/// The keys of a step whose values are text, and those of its `http` and `agent` tables.
const TEXT_KEYS: [&str; 10] =
    ["run", "reconcile", "env", "stdin", "until", "question", "url", "headers", "body", "prompt"];

/// The pointer to a member of the value at `pointer`.
pub fn member(pointer: &str, name: impl ToString) -> String {
    format!("{pointer}/{}", name.to_string().replace('~', "~0").replace('/', "~1"))
}

/// Whether parsing `text` as `value` changed the number, and not just its look.
pub fn loses_digits(text: &str, value: &Value) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.chars().filter(char::is_ascii_alphanumeric).collect::<String>().trim_matches('0').to_owned()
    };
    !value.is_i64() && !value.is_u64() && digits(text) != digits(&value.to_string())
}

/// Notes the spellings in a valid JSON text that is found at `pointer`.
pub fn note_json(text: &str, pointer: &str, spellings: &mut Spellings) {
    let text = text.trim();
    if let Ok(number) = serde_json::from_str::<Number>(text) {
        if number.to_string() != text {
            spellings.insert(pointer.into(), text.into());
        }
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        for (position, item) in items.iter().enumerate() {
            note_json(item.get(), &member(pointer, position), spellings);
        }
    } else if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
        for (name, field) in fields {
            note_json(field.get(), &member(pointer, name), spellings);
        }
    }
}

/// A flow's file, whose numbers are being seen to before it is read.
pub struct Literals<'a> {
    source: &'a str,
    /// Those of the `[input]` table.
    pub spellings: Spellings,
    /// Where a number in a JSON body is one that JSON would not carry as it is.
    pub unsendable: Option<usize>,
}

impl<'a> Literals<'a> {
    /// Turns each number and time that stands for text into the text that was written.
    pub fn keep(source: &'a str, file: &mut DeTable<'a>) -> Self {
        let mut literals = Self { source, spellings: Spellings::new(), unsendable: None };
        for (key, value) in file.iter_mut() {
            match (key.get_ref().as_ref(), value.get_mut()) {
                ("step" | "effect", DeValue::Array(steps)) => steps.iter_mut().for_each(|step| literals.step(step)),
                ("input", _) => literals.input(value),
                _ => {}
            }
        }
        literals
    }

    fn step(&mut self, step: &mut Spanned<DeValue<'a>>) {
        let DeValue::Table(table) = step.get_mut() else { return self.text(step) };
        for (key, value) in table.iter_mut() {
            match key.get_ref().as_ref() {
                "undo" | "http" | "agent" => self.step(value),
                "json" => self.body(value),
                key if TEXT_KEYS.contains(&key) => self.text(value),
                _ => {}
            }
        }
    }

    fn text(&self, value: &mut Spanned<DeValue<'a>>) {
        self.each_number(value, "", &mut |_, text, number| *number.get_mut() = DeValue::String(text.into()));
    }

    fn input(&mut self, table: &mut Spanned<DeValue<'a>>) {
        let mut spellings = Spellings::new();
        self.each_number(table, "/input", &mut |pointer, text, _| {
            if !serde_json::from_str::<Number>(text).is_ok_and(|number| number.to_string() == text) {
                spellings.insert(pointer.into(), text.into());
            }
        });
        self.spellings = spellings;
    }

    fn body(&mut self, body: &mut Spanned<DeValue<'a>>) {
        let mut unsendable = self.unsendable;
        self.each_number(body, "", &mut |_, text, number| {
            let parsed = number.get_ref().as_float().and_then(|float| float.as_str().parse::<f64>().ok());
            if parsed.is_some_and(|parsed| loses_digits(text, &parsed.into())) {
                unsendable = Some(number.span().start);
            }
        });
        self.unsendable = unsendable;
    }

    /// Visits each number below `value` with its pointer and its text. Times become text, as JSON has none.
    fn each_number(
        &self,
        value: &mut Spanned<DeValue<'a>>,
        pointer: &str,
        visit: &mut impl FnMut(&str, &'a str, &mut Spanned<DeValue<'a>>),
    ) {
        let text = &self.source[value.span()];
        match value.get_mut() {
            DeValue::Integer(_) | DeValue::Float(_) => visit(pointer, text, value),
            time @ DeValue::Datetime(_) => *time = DeValue::String(text.into()),
            DeValue::Array(items) => {
                for (position, item) in items.iter_mut().enumerate() {
                    self.each_number(item, &member(pointer, position), visit);
                }
            }
            DeValue::Table(fields) => {
                for (name, field) in fields.iter_mut() {
                    self.each_number(field, &member(pointer, name.get_ref()), visit);
                }
            }
            DeValue::String(_) | DeValue::Boolean(_) => {}
        }
    }
}
