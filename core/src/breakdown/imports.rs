//! Naming the import that a Python file lacks. Told only that a name is undefined, a small model repeats the file.

use std::collections::BTreeMap;

use super::project::Texts;
use crate::regex;

/// `names` come with their imports from the standard library, which the project's own modules outrank.
pub fn lacking(path: &str, names: &BTreeMap<String, Option<String>>, files: &Texts) -> String {
    let import = |(name, standard): (&String, &Option<String>)| from_project(path, name, files).or(standard.clone());
    let lines: String = names.iter().filter_map(import).map(|line| format!(" It lacks this line: `{line}`")).collect();
    let names = Vec::from_iter(names.keys().map(String::as_str)).join(", ");
    format!("it would use names that it neither imports nor defines: {names}.{lines}")
}

fn from_project(path: &str, name: &str, files: &Texts) -> Option<String> {
    let folder = &path[..path.rfind('/').map_or(0, |at| at + 1)];
    let is_package = files.contains_key(&format!("{folder}__init__.py"));
    let defines = |content: &str| {
        let mut defined = regex!(r"(?m)^(?:(?:async def|def|class) (\w+)|(\w+) = )").captures_iter(content);
        defined.any(|found| found.extract::<1>().1 == [name])
    };
    let mut imports = files.iter().filter(|(other, _)| *other != path).filter_map(|(other, content)| {
        let module = other.strip_suffix(".py")?;
        let module = module.strip_prefix(folder).filter(|_| !is_package).unwrap_or(module).replace('/', ".");
        match module == name {
            true => Some(format!("import {name}")),
            false => defines(content.as_deref()?).then(|| format!("from {module} import {name}")),
        }
    });
    imports.next().filter(|_| imports.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_imported_from_the_one_module_that_has_it() {
        let files = [
            ("pkg/__init__.py", ""),
            ("pkg/a.py", "def one():\n    inner = 1\nTWO = 2\n"),
            ("bin/b.py", "class Three: pass\nTWO = 2\n"),
        ];
        let files = Texts::from(files.map(|(path, text)| (path.into(), Some(text.into()))));
        let import = |path, name| from_project(path, name, &files).unwrap_or_default();
        assert_eq!(import("pkg/c.py", "one"), "from pkg.a import one");
        assert_eq!([import("bin/c.py", "Three"), import("bin/c.py", "b")], ["from b import Three", "import b"]);
        assert_eq!([import("c.py", "TWO"), import("c.py", "inner")], ["", ""]);
    }
}
