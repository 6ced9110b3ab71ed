//! Reading a scope from a reply.

use super::{RequestKind, Scope};
use crate::regex;
use crate::team::worker::protocol::clean_path;

/// `None` if the reply gives no scope, as when it only looks something up.
pub fn read(reply: &str) -> Result<Option<Scope>, String> {
    let stated = regex!(r"(?im)^\W*kind\W+(\w+)").captures(reply);
    let kind = stated.map(|found| match found[1].to_lowercase().as_str() {
        "question" => RequestKind::Question,
        "fix" | "feature" => RequestKind::Behaviour,
        "text" => RequestKind::Text,
        _ => RequestKind::Other,
    });
    let mut scope = Scope { kind: kind.unwrap_or_default(), ..Scope::default() };
    for line in regex!(r"(?m)^[\s*`-]*(EDIT|CREATE|DELETE|RENAME|READ)\b[*`:]*[ \t]+(\S.*)$").captures_iter(reply) {
        match &line[1] {
            "EDIT" | "CREATE" => push_new(&mut scope.write, clean_path(&line[2])?),
            "DELETE" => push_new(&mut scope.delete, clean_path(&line[2])?),
            "READ" => push_new(&mut scope.read, clean_path(&line[2])?),
            _ => {
                let (from, to) = line[2].split_once(" TO ").ok_or("A rename is written RENAME old TO new.")?;
                push_new(&mut scope.rename, (clean_path(from)?, clean_path(to)?));
            }
        }
    }
    scope.rename.retain(|(from, to)| from != to);
    // A file that goes needs no edit, and one that is renamed is edited under its old name, before it moves.
    let named = std::mem::take(&mut scope.write);
    for path in named.into_iter().filter(|path| !scope.delete.contains(path)) {
        let renamed = scope.rename.iter().find(|(_, to)| *to == path).map(|(from, _)| from.clone());
        push_new(&mut scope.write, renamed.unwrap_or(path));
    }
    scope.delete.retain(|path| scope.rename.iter().all(|(from, _)| from != path));
    match (scope.kind, scope.changed_paths().is_empty()) {
        (RequestKind::Question, true) | (RequestKind::Behaviour | RequestKind::Text | RequestKind::Other, false) => {
            Ok(Some(scope))
        }
        (RequestKind::Question, false) => Err("A question changes no file.".into()),
        (RequestKind::Behaviour | RequestKind::Text | RequestKind::Other, true) => Ok(None),
    }
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, member: T) {
    if !list.contains(&member) {
        list.push(member);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_read_in_every_reasonable_form() {
        let reply = "**Kind:** Fix\r\n- EDIT `./docs/user guide.md`\r\nCREATE 新.py\nEDIT b\nRENAME a TO b\n\
                     EDIT old\nDELETE old\nREAD c\nI would not DELETE d";
        let expected = Scope {
            kind: RequestKind::Behaviour,
            write: ["docs/user guide.md", "新.py", "a"].map(Into::into).into(),
            delete: vec!["old".into()],
            rename: vec![("a".into(), "b".into())],
            read: vec!["c".into()],
            draft: None,
        };
        assert_eq!(read(reply), Ok(Some(expected)));
        assert_eq!(read("Kind: question").unwrap().unwrap().kind, RequestKind::Question);
        assert_eq!((read("READ a"), read("Kind: text")), (Ok(None), Ok(None)));
        assert!(["Kind: question\nEDIT a", "DELETE ../a", "RENAME a b"].iter().all(|reply| read(reply).is_err()));
    }

    #[test]
    fn a_fuzzed_scope_stays_inside_the_project() {
        crate::fuzz::run(&["Kind: text\nEDIT a/b\nRENAME .github/c TO d\nDELETE e", "Kind: question"], |reply| {
            let Ok(Some(scope)) = read(reply) else { return false };
            let paths = scope.changed_paths();
            assert!(paths.iter().flat_map(|path| path.split('/')).all(|part| !["", ".", "..", ".git"].contains(&part)));
            assert_eq!(paths.is_empty(), scope.kind == RequestKind::Question);
            true
        });
    }
}
