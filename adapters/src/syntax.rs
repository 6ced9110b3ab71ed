//! Whether an edited file still parses, and defines the names that it uses. Parsers only read: nothing of the file is ever executed.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use bid_core::breakdown::syntax;
use bid_core::config::Variables;
use bid_core::text;

use crate::process::Invocation;

const TIMEOUT: Duration = Duration::from_secs(20);

const PYTHON: &str = "import sys
try: compile(open(sys.argv[1], 'rb').read(), sys.argv[1], 'exec')
except SyntaxError as error: sys.exit(f'line {error.lineno}: {error.msg}\\n{error.text or str()}')";

/// A name that is bound in any scope counts as defined, so this misses some faults and invents none.
const PYTHON_UNDEFINED: &str = "import builtins, json, symtable, sys, typing
tables = [symtable.symtable(open(sys.argv[1], encoding='utf-8').read(), sys.argv[1], 'exec')]
for table in tables: tables += table.get_children()
symbols = [symbol for table in tables for symbol in table.get_symbols()]
bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported() or s.is_parameter()}
used = {s.get_name() for s in symbols if s.is_referenced() and s.get_name()[0].isalpha()}
missing = used - bound - {*dir(builtins), 'exit', 'quit', 'help', 'super', 'WindowsError'}
imports = {name: f'import {name}' for name in getattr(sys, 'stdlib_module_names', ())}
imports.update({name: f'from typing import {name}' for name in typing.__all__})
sys.exit(json.dumps({name: imports.get(name) for name in missing}) if missing else 0)";

/// Each name, with the import from the standard library that would define it.
pub type Undefined = BTreeMap<String, Option<String>>;

/// The names that a Python file would newly use without defining or importing them.
pub async fn undefined_names(path: &str, before: &str, after: &str, env: &Variables) -> Undefined {
    if !path.ends_with(".py") || after.contains("import *") {
        return Undefined::new();
    }
    let undefined = async |content: &str| -> Undefined {
        let argv = ["python3", "-I", "-S", "-W", "ignore", "-c", PYTHON_UNDEFINED];
        let said = run(&argv, "py", text::without_bom(content), env).await;
        said.and_then(|said| serde_json::from_str(&said).ok()).unwrap_or_default()
    };
    let mut names = undefined(after).await;
    if !names.is_empty() {
        let already = undefined(before).await;
        names.retain(|name, _| !already.contains_key(name));
    }
    names
}

/// The parser's complaint about `after`. A parser that refuses `before` too is missing, broken or meant
/// for another dialect, and is not believed.
pub async fn fault(path: &str, before: Option<&str>, after: &str, env: &Variables) -> Option<String> {
    let extension = path.rsplit_once('.')?.1;
    let complaint = parse(extension, after, env).await?;
    let sound = before.unwrap_or(if extension == "json" { "{}" } else { "" });
    parse(extension, sound, env).await.is_none().then(|| text::clip(complaint.trim(), 600))
}

async fn parse(extension: &str, content: &str, env: &Variables) -> Option<String> {
    let content = text::without_bom(content);
    let run = |argv, extension| run(argv, extension, content, env);
    match extension {
        "py" => run(&["python3", "-I", "-S", "-W", "ignore", "-c", PYTHON], extension).await,
        // The name does not say which kind of module it is.
        "js" => {
            let kinds = if bid_core::regex!(r"(?m)^(import|export) ").is_match(content) { "mjs" } else { "cjs" };
            run(&["node", "--check"], kinds).await
        }
        "mjs" | "cjs" => run(&["node", "--check"], extension).await,
        "sh" | "bash" => run(&["bash", "-O", "extglob", "-n"], extension).await,
        "rb" => run(&["ruby", "-c"], extension).await,
        "php" => run(&["php", "-n", "-l"], extension).await,
        _ => syntax::fault(extension, content),
    }
}

async fn run(argv: &[&str], extension: &str, content: &str, env: &Variables) -> Option<String> {
    // Away from the project, whose files could change what the parser loads.
    let (folder, name) = (tempfile::tempdir().ok()?, format!("file.{extension}"));
    std::fs::write(folder.path().join(&name), content).ok()?;
    let argv = argv.iter().map(|word| (*word).to_owned()).chain([name]).collect();
    let invocation = Invocation { argv, cwd: folder.path().into(), env: env.clone(), stdin: String::new() };
    let mut command = tokio::process::Command::from(invocation.command().ok()?);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(TIMEOUT, output).await.ok()?.ok().filter(|output| !output.status.success())?;
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    // Node goes on with a trace of its own code.
    Some(said.split("\n    at ").next()?.replace(&format!("{}/", folder.path().display()), ""))
}
