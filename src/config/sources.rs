//! The three places that a setting can come from. A flag beats a variable, which beats the file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::{Spanned, Value};

use crate::cli::settings::{RecordArgs, SETTINGS};
use model::UsageError;

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    File,
    Variable,
    Flag,
}

struct Given {
    value: OsString,
    layer: Layer,
    /// As an error names it.
    origin: String,
}

pub struct Sources(BTreeMap<&'static str, Given>);

impl Sources {
    pub fn gather(
        args: &RecordArgs,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, UsageError> {
        let mut given = args.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        for setting in SETTINGS {
            let flag = (setting.flag_value)(args).map(|value| Given {
                value: value.clone(),
                layer: Layer::Flag,
                origin: setting.flag(),
            });
            let origin = setting.variable();
            let variable = variable(&origin).filter(|value| !value.is_empty());
            let variable = variable.map(|value| Given { value, layer: Layer::Variable, origin });
            given.extend(flag.or(variable).map(|found| (setting.key, found)));
        }
        Ok(Self(given))
    }

    pub fn layer(&self, key: &str) -> Option<Layer> {
        self.0.get(key).map(|given| given.layer)
    }

    pub fn origin(&self, key: &str) -> String {
        self.0.get(key).map(|given| given.origin.clone()).unwrap_or_default()
    }

    /// `parse`'s error says what is accepted.
    pub fn get<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, UsageError> {
        let Some(given) = self.0.get(key) else { return Ok(None) };
        let text = given.value.to_string_lossy();
        parse(text.trim()).map(Some).map_err(|expected| {
            let shown: String = text.chars().take(200).collect();
            UsageError(format!("invalid value '{shown}' for {}: {expected}", given.origin))
        })
    }

    /// For a setting that a higher layer can turn off again.
    pub fn optional<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, UsageError> {
        let parse = |text: &str| match text {
            "off" | "never" | "false" => Ok(None),
            text => parse(text).map(Some).map_err(|expected| expected + ", or off"),
        };
        Ok(self.get(key, parse)?.flatten())
    }

    /// For a path that has a default, and that a higher layer can turn off.
    pub fn optional_path(
        &self,
        key: &str,
        default: Option<&str>,
    ) -> Result<Option<PathBuf>, UsageError> {
        if self.layer(key).is_none() {
            return Ok(default.map(PathBuf::from));
        }
        match self.optional(key, |_| Ok(()))? {
            Some(()) => self.path(key),
            None => Ok(None),
        }
    }

    pub fn path(&self, key: &str) -> Result<Option<PathBuf>, UsageError> {
        let is_usable = |text: &str| !text.is_empty() && !text.contains('\0');
        self.get(key, |text| is_usable(text).then_some(()).ok_or("expected a path".to_owned()))?;
        Ok(self.0.get(key).map(|given| PathBuf::from(&given.value)))
    }
}

fn read_file(path: &Path) -> Result<BTreeMap<&'static str, Given>, UsageError> {
    let name = path.display();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| UsageError(format!("cannot read the --config file {name}: {error}")))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(UsageError(format!(
            "{name} is larger than 1 MiB: --config takes a short TOML file of settings"
        )));
    }
    // This follows a byte-order mark, which Windows editors add. A comment may be in any encoding.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_of =
        |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    let table: BTreeMap<Spanned<String>, Spanned<Value>> =
        toml::from_str(&text).map_err(|error| {
            let line = line_of(error.span().map_or(0, |span| span.start));
            let found: String =
                text.lines().nth(line - 1).unwrap_or_default().chars().take(80).collect();
            UsageError(format!(
                "{name}, line {line}: {}, in '{found}'; expected TOML such as interval = \"60s\"",
                error.message().trim_end()
            ))
        })?;
    let entry = |(key, value): (Spanned<String>, Spanned<Value>)| {
        let origin = format!("{} in {name}, line {}", key.get_ref(), line_of(key.span().start));
        let Some(setting) = SETTINGS.iter().find(|setting| setting.key == key.get_ref()) else {
            let keys: Vec<_> = SETTINGS.iter().map(|setting| setting.key).collect();
            return Err(UsageError(format!(
                "unknown setting {origin}; expected one of {}",
                keys.join(", ")
            )));
        };
        let value = match text.get(value.span()) {
            // As a number, the mode 0o640 would come out as 416.
            Some(typed) if typed.starts_with("0o") => Value::String(typed.to_owned()),
            _ => value.into_inner(),
        };
        let value = as_text(&value, ["gpus", "reservation_numbers"].contains(&setting.key))
            .ok_or_else(|| {
                UsageError(format!(
                    "invalid {} for {origin}: expected text or a number",
                    value.type_str()
                ))
            })?;
        Ok((setting.key, Given { value: value.into(), layer: Layer::File, origin }))
    };
    table.into_iter().map(entry).collect()
}

fn as_text(value: &Value, may_be_list: bool) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        Value::Array(items) if may_be_list => items
            .iter()
            .map(|item| as_text(item, false))
            .collect::<Option<Vec<_>>>()
            .map(|items| items.join(",")),
        _ => None,
    }
}
