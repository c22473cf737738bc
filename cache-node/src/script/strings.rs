//! The functions of Lua's `string` library that could otherwise outlast the time limit.

use std::ops::Range;
use std::rc::Rc;

use mlua::{Error, Function, Lua, LuaString, MultiValue, Result, Table, Value};

use super::interpreter::Run;
use super::pattern::{Capture, Matcher};

type Search = (LuaString, LuaString, Option<i64>, bool);
type Replace = (LuaString, LuaString, Value, Option<i64>);

pub fn replace_functions(lua: &Lua, string: &Table, run: &Rc<Run>) -> Result<()> {
    let [a, b, c, d, run] = [(); 5].map(|()| run.clone());
    string.set("find", lua.create_function(move |lua, search| find(lua, &a, search, true))?)?;
    string.set("match", lua.create_function(move |lua, search| find(lua, &b, search, false))?)?;
    string.set("gsub", lua.create_function(move |lua, replace| substitute(lua, &c, replace))?)?;
    let each =
        lua.create_function(move |lua, (text, pattern)| each_match(lua, d.clone(), text, pattern))?;
    ["gmatch", "gfind"].into_iter().try_for_each(|name| string.set(name, &each))?;
    let repeat = string.get::<Function>("rep")?;
    let repeat = move |lua: &Lua, (text, times): (LuaString, f64)| {
        let len = text.as_bytes().len();
        if len == 0 {
            return Ok(text);
        }
        // Lua builds it in pieces, and then joins them.
        run.make_room(lua, (2.0 * len as f64 * times) as usize)?;
        repeat.call((text, times))
    };
    string.set("rep", lua.create_function(repeat)?)
}

/// The pattern without its anchor, and where a match may begin.
fn anchor<'p>(pattern: &'p [u8], from: usize, text: &[u8]) -> (&'p [u8], Range<usize>) {
    pattern
        .strip_prefix(b"^")
        .map_or((pattern, from..text.len() + 1), |rest| (rest, from..from + 1))
}

/// `whole` stands in where there are none.
fn captures(
    lua: &Lua,
    text: &[u8],
    found: &[Capture],
    whole: Option<Range<usize>>,
) -> Result<MultiValue> {
    let whole = whole.filter(|_| found.is_empty()).map(Capture::Text);
    let value = |capture: &Capture| match capture {
        Capture::Text(range) => lua.create_string(&text[range.clone()]).map(Value::String),
        Capture::Position(at) => Ok(Value::Integer(*at as i64 + 1)),
        Capture::Open(_) => Err(Error::runtime("unfinished capture")),
    };
    found.iter().chain(&whole).map(value).collect()
}

fn find(
    lua: &Lua,
    run: &Run,
    (text, pattern, from, is_plain): Search,
    with_range: bool,
) -> Result<MultiValue> {
    let (text, pattern) = (&*text.as_bytes(), &*pattern.as_bytes());
    let from = from.map_or(0, |from| if from < 0 { text.len() as i64 + from } else { from - 1 });
    let (from, mut matcher) = (from.clamp(0, text.len() as i64) as usize, Matcher::new(text, run));
    let found = if with_range
        && (is_plain || !pattern.iter().any(|byte| b"^$*+?.([%-".contains(byte)))
    {
        memchr::memmem::find(&text[from..], pattern).map(|at| from + at..from + at + pattern.len())
    } else {
        let (pattern, starts) = anchor(pattern, from, text);
        matcher.search(pattern, starts)?
    };
    let Some(found) = found else { return Ok([Value::Nil].into_iter().collect()) };
    let mut values = captures(lua, text, &matcher.captures, (!with_range).then(|| found.clone()))?;
    if with_range {
        [found.end, found.start + 1]
            .into_iter()
            .for_each(|at| values.push_front(Value::Integer(at as i64)));
    }
    Ok(values)
}

fn each_match(lua: &Lua, run: Rc<Run>, text: LuaString, pattern: LuaString) -> Result<Function> {
    let mut from = 0;
    lua.create_function_mut(move |lua, ()| {
        let text = &*text.as_bytes();
        let mut matcher = Matcher::new(text, &run);
        let Some(found) = matcher.search(&pattern.as_bytes(), from..text.len() + 1)? else {
            return Ok(MultiValue::new());
        };
        from = found.end + usize::from(found.is_empty());
        captures(lua, text, &matcher.captures, Some(found))
    })
}

fn substitute(
    lua: &Lua,
    run: &Run,
    (text, pattern, replacement, most): Replace,
) -> Result<(LuaString, i64)> {
    let (text, pattern) = (&*text.as_bytes(), &*pattern.as_bytes());
    let (mut matcher, mut out, mut copied, mut count) = (Matcher::new(text, run), Vec::new(), 0, 0);
    let (pattern, mut starts) = anchor(pattern, 0, text);
    let template = lua.coerce_string(replacement.clone())?;
    let add = |out: &mut Vec<u8>, value: Value| {
        let kind = value.type_name();
        let invalid = || Error::runtime(format!("invalid replacement value (a {kind})"));
        out.extend_from_slice(&lua.coerce_string(value)?.ok_or_else(invalid)?.as_bytes());
        run.memory.check_size(out)
    };
    while most.is_none_or(|most| count < most)
        && let Some(found) = matcher.search(pattern, starts.clone())?
    {
        run.check()?;
        out.extend_from_slice(&text[copied..found.start]);
        (copied, starts.start, count) =
            (found.end, found.end + usize::from(found.is_empty()), count + 1);
        let values = captures(lua, text, &matcher.captures, Some(found.clone()))?;
        let whole = || lua.create_string(&text[found.clone()]).map(Value::String);
        if let Some(template) = &template {
            let template = template.as_bytes();
            let mut bytes = template.iter().copied();
            while let Some(byte) = bytes.next() {
                match (byte == b'%').then(|| bytes.next().unwrap_or(0)) {
                    Some(b'0') => add(&mut out, whole()?)?,
                    Some(digit @ b'1'..=b'9') => {
                        let value = values.get(usize::from(digit - b'1')).cloned();
                        add(
                            &mut out,
                            value.ok_or_else(|| Error::runtime("invalid capture index"))?,
                        )?;
                    }
                    escaped => out.push(escaped.unwrap_or(byte)),
                }
            }
            run.memory.check_size(&out)?;
            continue;
        }
        let value = match &replacement {
            Value::Function(function) => function.call(values)?,
            Value::Table(table) => table.get(&values[0])?,
            _ => {
                return Err(Error::runtime(
                    "bad argument #3 to 'gsub' (string/function/table expected)",
                ));
            }
        };
        add(
            &mut out,
            if matches!(value, Value::Nil | Value::Boolean(false)) { whole()? } else { value },
        )?;
    }
    out.extend_from_slice(&text[copied..]);
    Ok((run.memory.string(lua, &out)?, count))
}
