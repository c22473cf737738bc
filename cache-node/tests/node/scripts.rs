//! What a script may do, and where the cluster keeps it.

use crate::support::{Client, Local, MIB, Reply, Server, assert_peak_of_a_release_within, request};

fn eval(client: &mut Client, script: &str) -> Reply {
    client.exchange(&request!["EVAL", script, "0"])
}

#[track_caller]
fn assert_refused(client: &mut Client, script: &str, why: &str) {
    let reply = eval(client, script);
    assert!(reply.starts_with("-") && format!("{reply:?}").contains(why), "{script}: {reply:?}");
    assert_eq!(eval(client, "return redis.call('PING')"), "+PONG");
}

#[test]
fn it_has_no_files_no_os_no_bytecode_and_leaves_nothing_behind() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    for name in
        "io os debug package require dofile loadfile load print getfenv setfenv newproxy".split(' ')
    {
        assert_refused(client, &format!("return {name}"), "nonexistent global");
    }
    assert_eq!(
        eval(
            client,
            "local dumped = string.dump(function() end)
            return {loadstring(dumped) == nil, loadstring('\\27Lua') == nil, loadstring('return 7')()}"
        ),
        "*3|:1|:1|:7"
    );
    assert_refused(client, "\x1bLuaQ", "Error compiling");
    for change in [
        "x = 1",
        "redis.call = nil",
        "string.rep = nil",
        "rawset(_G, 'x', 1)",
        "table.insert(cjson, 1)",
        "loadstring('x = 1')()",
        "setmetatable(_G, {})",
        "getmetatable(_G).__index = {}",
        "rawset(getmetatable(redis), 'x', 1)",
        "setmetatable(getmetatable(_G), nil)",
        "getmetatable('').__index = {}",
    ] {
        assert_refused(client, change, "readonly table");
    }
    assert_refused(client, "return unpack({}, 0, 2^31 - 1)", "too many results");
    assert_refused(client, "return unpack({1}, -2^31)", "too many results");
    assert_eq!(eval(client, "return collectgarbage('setpause', 1e5)"), ":0");
    assert_eq!(
        eval(client, "for i = 1, 5e4 do local _ = string.rep('x', 500) .. i end return 1"),
        ":1"
    );
    assert_eq!(eval(client, "return collectgarbage('setpause\\0', 1e5)"), ":0");
    assert_refused(client, "redis.sha1hex()", "wrong number of arguments");
    assert_refused(client, "redis.call('CLUSTER', 'RESET')", "not allowed from script");
    assert_refused(client, "redis.call('MULTI')", "not allowed from script");
    assert_refused(client, "redis.call('node_unlock', '', 'a')", "Unknown Redis command");
    assert_refused(client, "#!lua flags=no-writes\nredis.call('SET', 'a', 1)", "read-only");
    assert_refused(
        client,
        "redis.call('SET', 'a', 'x') redis.call('INCR', 'a')",
        "ERR value is not an integer",
    );
}

#[test]
fn it_is_stopped_in_time_however_it_resists() {
    let server = Server::start(&[]);
    let long_strings = "local s, t = string.rep('x', 1e6), {} for i = 1, 1e5 do t[i] = s end";
    for script in [
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "return string.find(string.rep('a', 1e5), string.rep('.-', 20) .. 'b')",
        "local t = {} for i = 1, 40 do t = {t, t} end return t",
        &format!("{long_strings} table.sort(t)"),
    ] {
        assert_refused(&mut server.client(), script, "stopped after");
    }
}

#[test]
fn a_table_whose_length_is_mostly_holes_is_not_walked() {
    let server = Server::start(&[]);
    let keys: String = (0..30).map(|power| format!("[{}] = 1, ", 1 << power)).collect();
    for walk in ["insert(t, 1, 1)", "remove(t, 1)", "foreachi(t, redis.log)"] {
        let script = format!("local t = {{{keys}}} table.{walk}");
        assert_refused(&mut server.client(), &script, "too sparse");
    }
}

#[test]
fn garbage_does_not_use_up_its_memory() {
    // That gives a script 8 MiB, of which these hold over two thirds.
    let server = Server::start(&["--memory", "256Mi", "--workers", "1"]);
    let live = "local s, t = string.rep('x', 1e5), {} for i = 1, 58 do t[i] = s .. i end";
    for garbage in [
        "for i = 1, 500 do local _ = s .. -i end",
        "for i = 1, 1e5 do local _ = {i} end",
        "for i = 1, 10 do cmsgpack.unpack(cmsgpack.pack({s .. -i, {s}})) end",
        "t = nil local _ = string.rep(s, 25)",
    ] {
        let reply = eval(&mut server.client(), &format!("{live} {garbage} return 1"));
        assert_eq!(reply, ":1", "{garbage}");
    }
}

#[test]
fn cjson_follows_its_settings_until_the_script_ends() {
    let server = Server::start(&["--workers", "1"]);
    let client = &mut server.client();
    let mut outcome = |setting: &str, call: &str| {
        let script = format!(
            "{setting} local ok, result = pcall(function() return cjson.{call} end)
            return ok and tostring(result) or 'refused'"
        );
        eval(client, &script).text()
    };
    for (setting, call, changed, usual) in [
        ("encode_max_depth(1)", "encode({{1}})", "refused", "[[1]]"),
        ("decode_max_depth(1)", "decode('[[1]]')[1][1]", "refused", "1"),
        ("encode_invalid_numbers(true)", "encode({0/0, -1/0})", "[nan,-inf]", "refused"),
        ("encode_invalid_numbers('null')", "encode({1/0})", "[null]", "refused"),
        ("decode_invalid_numbers('off')", "decode('0x1f')", "refused", "31"),
        ("decode_invalid_numbers(false)", "decode('-Infinity')", "refused", "-inf"),
        ("encode_number_precision(3)", "encode({1.125, 1234})", "[1.12,1.23e+03]", "[1.125,1234]"),
        ("encode_sparse_array(true)", "encode({[20] = 1})", r#"{"20":1}"#, "refused"),
        ("encode_sparse_array(nil, 1, 1)", "encode({[2] = 1})", "refused", "[null,1]"),
        ("encode_keep_buffer(false)", "encode_keep_buffer()", "false", "true"),
        (
            "encode_max_depth(7)",
            "new().encode_max_depth() + cjson.encode_max_depth()",
            "1007",
            "2000",
        ),
    ] {
        assert_eq!(outcome(&format!("cjson.{setting}"), call), changed, "{setting}");
        assert_eq!(outcome("", call), usual, "after {setting}");
    }
    assert_eq!(outcome("", "encode_max_depth(0)"), "refused");
}

#[test]
fn cjson_decodes_any_bytes_and_refuses_what_is_not_json() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let mut recode = |json: &[u8]| {
        client.exchange(&request!["EVAL", "return cjson.encode(cjson.decode(ARGV[1]))", "0", json])
    };
    for (json, recoded) in [
        (
            &br#" { "a" : [ -1.5e2 , 0, true,false,null, {} ] } "#[..],
            &br#"{"a":[-150,0,true,false,null,{}]}"#[..],
        ),
        (br#""\u00e9\ud83d\ude00\n\\\"\u0000""#, r#""é😀\n\\\"\u0000""#.as_bytes()),
        (b"\"\xff\"", b"\"\xff\""),
    ] {
        assert!(recode(json) == Reply::bulk(Some(recoded)), "{}", json.escape_ascii());
    }
    let deep = "[".repeat(100_000);
    let broken = r#"[1,] [,1] [1 {"a"} {"a":1,} {1:1} "a "\x" "\ud83d" "\u12" 1x .5 --1 tru []]"#;
    for json in broken.split(' ').chain(["", "1 2", &deep]) {
        assert!(recode(json.as_bytes()).starts_with("-ERR"), "{json}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak resident size from /proc")]
fn it_is_stopped_at_its_memory_and_may_still_handle_the_largest_value() {
    let server = Server::start(&["--memory", "64Mi"]);
    let client = &mut server.client();
    client.set_all((0..6000).map(|nth| nth.to_string()), &[b'.'; 10_000]);
    let shared = "local t = {string.rep('x', 1e4)} for i = 1, 14 do t = {t, t} end return";
    assert_refused(client, "local s = 'x' while true do s = s .. s end", "not enough memory");
    assert_refused(client, "local t = {} while true do t[#t + 1] = {} end", "not enough memory");
    // Here only replies allocate, and each is small.
    let hoard = "redis.call('SETRANGE', 'text', 6000, 'x') local t = {}
        for i = 1, 6000 do t[i] = false end
        for i = 1, 6000 do t[i] = redis.call('GETRANGE', 'text', 0, i) end";
    assert_refused(client, hoard, "not enough memory");
    assert_refused(client, &format!("{shared} t"), "would pass the limit");
    assert_refused(client, &format!("{shared} cjson.encode(t)"), "not enough memory");
    assert_refused(client, &format!("{shared} cmsgpack.pack(t)"), "not enough memory");
    assert_refused(client, "local t = {} t[1] = t return t", "stack limit");
    let echo = "redis.call('SET', 'large', ARGV[1]) return #redis.call('GET', 'large')";
    assert_eq!(
        client.exchange(&request!["EVAL", echo, "0", vec![b'.'; 4 * MIB]]).integer() as usize,
        4 * MIB
    );
    assert_peak_of_a_release_within(&server, 64 * MIB);
}

#[test]
fn every_node_finds_a_script_after_a_flush_a_move_and_a_switchover() {
    let mut local = Local::calm("2", "1", &[]);
    let mut client = local.nodes[0].client();
    let loaded = client.exchange(&request!["SCRIPT", "LOAD", "return 1"]).text();
    let run = eval(&mut client, "return redis.sha1hex('return 2')").text();
    assert_eq!(eval(&mut client, "return 2"), ":2");
    assert_eq!(client.call("FLUSHALL"), "+OK");
    local.replace(2);
    local.scale("--shards 3");
    for mut client in local.nodes.iter().map(|node| node.client()) {
        assert_eq!(client.call(&format!("EVALSHA {loaded} 1 key")), ":1");
        let lines = ["MULTI".into(), format!("EVALSHA {run} 2 a b"), "EXEC".into()];
        assert_eq!(client.pipeline(lines.map(|line| Client::encode_line(&line)))[2], "*1|:2");
        assert_eq!(client.call("DBSIZE"), ":0");
    }
    assert_eq!(client.fields("INFO memory")["number_of_cached_scripts"], "3");
    assert_eq!(client.call("SCRIPT FLUSH"), "+OK");
    assert_eq!(client.fields("INFO memory")["number_of_cached_scripts"], "0");
    assert_eq!(local.nodes[5].client().call(&format!("SCRIPT EXISTS {loaded}")), "*1|:0");
    assert!(client.call(&format!("EVALSHA {loaded} 0")).starts_with("-NOSCRIPT"));
}

#[test]
fn across_shards_it_may_name_keys_at_random_or_by_the_time_but_not_without_end() {
    let local = Local::three_shards(&[]);
    let client = &mut local.nodes[0].client();
    let random = "for i = 1, 20 do redis.call('SET', math.random(1e9) .. ':' .. i, 1) end return 1";
    assert_eq!(
        client.pipeline([request!["EVAL", random, "0"], request!["EVAL", random, "0"]])[1],
        ":1"
    );
    assert_eq!(client.call("DBSIZE"), ":40");
    let timed =
        "for i = 1, 20 do redis.call('SET', redis.call('TIME')[2] .. '@' .. i, 1) end return 1";
    assert_eq!(eval(client, timed), ":1");
    assert_eq!(client.call("DBSIZE"), ":60");
    let endless = "local s = string.rep('a', 6e4) for i = 1, 5000 do redis.call('GET', i .. s) end";
    assert_refused(client, endless, "undeclared keys");
}

#[test]
fn the_database_that_it_selects_does_not_show_as_the_clients() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    assert_eq!(eval(client, "return redis.call('SELECT', 3)"), "+OK");
    assert!(client.call("CLIENT LIST").text().contains(" db=0 "));
}
