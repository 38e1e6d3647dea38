//! Which person each token counts as.

use std::fs;

use tempfile::TempDir;

use super::*;

/// A file with a token for each label and its names.
fn file_of(tokens: &[(&str, &str)]) -> (TempDir, TokenFile) {
    let dir = tempfile::tempdir().unwrap();
    let file = TokenFile::new(dir.path().join("tokens"));
    for (label, names) in tokens {
        file.add(name(label), &names.parse().unwrap(), false).unwrap();
    }
    (dir, file)
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn people(file: &TokenFile) -> Vec<String> {
    file.entries().unwrap().iter().map(|entry| entry.person.to_string()).collect()
}

#[test]
fn a_token_is_its_labels_unless_it_is_marked_as_the_owners() {
    let (_dir, file) = file_of(&[("owner", "*"), ("laptop", "laptop-*"), ("mine", "*")]);
    let text = file.read().unwrap().replace("laptop-*", "laptop-*, mine # mine");
    fs::write(file.path(), &text).unwrap();
    assert_eq!(people(&file), ["owner", "laptop", "mine"]);

    file.set_mine(name("laptop"), true).unwrap();
    assert_eq!(people(&file), ["owner", "owner", "mine"]);
    file.set_mine(name("laptop"), false).unwrap();
    assert_eq!(file.read().unwrap(), text);

    assert!(file.set_mine(name("desktop"), true).is_err());
    assert!(file.set_mine(owner(), false).is_err());
}

#[test]
fn where_no_owner_is_named_the_only_token_for_every_name_is_the_owners() {
    assert_eq!(people(&file_of(&[("admin", "*")]).1), ["owner"]);
    assert_eq!(people(&file_of(&[("alice", "*"), ("bob", "*")]).1), ["alice", "bob"]);

    let (_dir, file) = file_of(&[("laptop", "laptop-*"), ("admin", "*")]);
    assert_eq!(people(&file), ["laptop", "owner"]);
    file.set_mine(name("laptop"), true).unwrap();
    assert_eq!(people(&file), ["owner", "owner"]);

    let (_dir, file) = file_of(&[("admin", "*")]);
    file.add(name("laptop"), &Scope::everyone(), true).unwrap();
    assert_eq!(people(&file), ["owner", "owner"]);
}

#[test]
fn marking_a_token_ends_its_calls_without_revoking_it() {
    let (_dir, file) = file_of(&[]);
    let token = file.add(name("laptop"), &"laptop-*".parse().unwrap(), false).unwrap();
    let authority = Authority { file, loaded: Mutex::default() };
    let before = authority.grant(&token).unwrap();

    authority.file.set_mine(name("laptop"), true).unwrap();
    authority.reread();
    assert!(before.reassigned.is_cancelled() && !before.revoked.is_cancelled());
    assert_eq!(authority.grant(&token).unwrap().person, owner());
}
