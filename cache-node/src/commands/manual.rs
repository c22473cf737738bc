//! The tables of `docs/compatibility.md`.

use super::lookup::TEXT_PREFIX;
use super::{Audience, COMMANDS, introspection, unsupported};

pub fn tables() -> String {
    let code = |name: &str| format!("`{}`", name.to_uppercase());
    let mut text = String::from("| family | commands |\n| --- | --- |\n");
    let listed: Vec<_> = introspection::listed().collect();
    for family in listed.chunk_by(|a, b| a.family == b.family) {
        let names: Vec<_> = family.iter().map(|command| code(command.name)).collect();
        text += &format!("| {} | {} |\n", family[0].family, names.join(" "));
    }
    let verbs =
        COMMANDS.iter().filter(|it| it.audience == Audience::Text && !it.name.ends_with("login"));
    let verbs = verbs.map(|command| format!("`{}`", command.name.trim_start_matches(TEXT_PREFIX)));
    text += &format!("| memcached | {} |\n", Vec::from_iter(verbs).join(" "));
    text += "\n| ringcache has no | commands |\n| --- | --- |\n";
    for (family, names) in unsupported::FAMILIES {
        text +=
            &format!("| {family} | {} |\n", Vec::from_iter(names.split(' ').map(code)).join(" "));
    }
    text
}
