"""Random Redis commands, on so few keys that types clash and collections grow large."""

import re
from random import Random

EDGES = "0 1 -1 2 -2 7 -7 200 2147483648 9223372036854775807 -9223372036854775808 1.5 x +1 01"
CHOICES = {
    "int": [
        *["0", "1", "-1", "2", "-2", "3", "5", "-5", "64", "150", "-150"] * 3,
        *EDGES.split(),
        "",
    ],
    "small": ["0", "1", "2", "3", "10", "-1", "-3", "x"],
    # Valkey's answer to a negative one depends on the size of the set.
    "skip": ["0", "1", "2", "100", "x"],
    "offset": ["0", "1", "7", "8", "9", "63", "100", "1000", "-1", "x"],
    "score": [
        *["0", "1", "1", "2", "3", "-1", "2.5", "0.1", "1e30", "-1e-7"],
        *["inf", "-inf", "+inf", "nan", "x", "1e400", "150", "9007199254740993"],
    ],
    "bound": ["-inf", "+inf", "0", "1", "(1", "2", "(2", "2.5", "(3", "100", "(150", "x"],
    "lex": ["-", "+", "[m", "(m", "[m1", "(m1", "[m150", "(m5", "[", "m1"],
    "float": ["1", "-1", "0.5", "-0.25", "1e2", "x", "inf"],
    "ttl": ["100000", "200000", "0", "-1", "x", "9223372036854775807"],
    "side": ["LEFT", "RIGHT", "left", "UP"],
    "width": ["u1", "u4", "u8", "u63", "i1", "i5", "i8", "i64", "u64", "x"],
    "db": ["0", "0", "1", "15", "16", "x"],
    "pattern": ["*", "m1*", "?[0-4]", "nothing"],
}

# `a|b` is either, `[a]` is optional, and `a...` comes up to three times. Each family has keys of
# its own, which the others sometimes use too.
FAMILIES = {
    "s": """
        SET key value [NX|XX] [GET] [EX_ttl|KEEPTTL]; GET key; GETSET key value; GETDEL key
        GETEX key [PERSIST|EX_ttl]; SETNX key value; SETEX key ttl value; APPEND key value
        STRLEN key; GETRANGE key int int; SETRANGE key offset value; MGET key...
        MSET key_value...; MSETNX key_value...; INCR key; DECR key; INCRBY key int; DECRBY key int
        SET key int; LCS key key [LEN|IDX] [MINMATCHLEN_small] [WITHMATCHLEN]
        SETBIT key offset 0|1|1|2; GETBIT key offset; BITCOUNT key [int_int] [BIT|BYTE]
        BITPOS key 0|1|2 [int] [int] [BIT|BYTE]; BITOP AND|OR|XOR|NOT key key...
        BITFIELD key [OVERFLOW_SAT|OVERFLOW_FAIL] GET_width_offset|SET_width_offset_int...
        BITFIELD key [OVERFLOW_SAT|OVERFLOW_FAIL] INCRBY_width_offset_int...
        BITFIELD_RO key GET_width_offset; INCRBYFLOAT f1|f2 float
    """,
    "h": """
        HSET key member_value...; HSET key pairs; HMSET key member_value; HSETNX key member value
        HGET key member; HMGET key member...; HDEL key member...; HEXISTS key member; HLEN key
        HSTRLEN key member; HGETALL key; HKEYS key; HVALS key; HINCRBY key member int
        HINCRBYFLOAT key f1|f2 float; HRANDFIELD key [small] [WITHVALUES]
        HSCAN key 0 COUNT 9999 [MATCH_pattern]
    """,
    "e": """
        SADD key member...; SADD key members; SREM key member...; SISMEMBER key member
        SMISMEMBER key member...; SCARD key; SMEMBERS key; SMOVE key key member; SPOP key [small]
        SRANDMEMBER key [small]; SUNION|SINTER|SDIFF key...; SSCAN key 0 COUNT 9999 [MATCH_pattern]
        SUNIONSTORE|SINTERSTORE|SDIFFSTORE key key...; SINTERCARD 2|2|small key key [LIMIT_small]
    """,
    "z": """
        ZADD key [NX|XX] [GT|LT] [CH] [INCR] score_member...; ZADD key score_member...
        ZADD key scored; ZINCRBY key score member; ZREM key member...; ZSCORE key member
        ZMSCORE key member...; ZCARD key; ZRANK|ZREVRANK key member [WITHSCORE]
        ZCOUNT key bound bound; ZRANGE key int int [REV] [WITHSCORES]; ZREVRANGE key int int
        ZRANGE key bound bound BYSCORE [REV] [LIMIT_skip_int] [WITHSCORES]
        ZRANGEBYSCORE|ZREVRANGEBYSCORE key bound bound [WITHSCORES] [LIMIT_skip_small]
        ZRANGESTORE key key int_int|bound_bound_BYSCORE [REV]; ZREMRANGEBYRANK key int int
        ZREMRANGEBYSCORE key bound bound; ZPOPMIN|ZPOPMAX key [small]
        ZMPOP 2|2|small key key MIN|MAX [COUNT_small]; ZRANDMEMBER key [small] [WITHSCORES]
        ZUNION|ZINTER 2|2|small key key [WEIGHTS_score_score] [AGGREGATE_MIN] [WITHSCORES]
        ZUNIONSTORE|ZINTERSTORE key 2 key key [WEIGHTS_float_float] [AGGREGATE_MAX|AGGREGATE_x]
        ZDIFF 2 key key [WITHSCORES]; ZDIFFSTORE key 2|small key key
        ZINTERCARD 2|small key key [LIMIT_small]; ZSCAN key 0 COUNT 9999 [MATCH_pattern]
        ZADD x1|x2 0_member...; ZADD x1 level; ZLEXCOUNT x1|x2 lex lex; ZREMRANGEBYLEX x1|x2 lex lex
        ZRANGEBYLEX|ZREVRANGEBYLEX x1|x2 lex lex [LIMIT_skip_small]; ZRANGE x1 lex lex BYLEX [REV]
    """,
    "l": """
        LPUSH|RPUSH|LPUSHX|RPUSHX key member|value...; LPUSH|RPUSH key members
        LPOP|RPOP key [small]; LLEN key; LINDEX key int; LSET key small|150|-150 value
        LRANGE key int int; LTRIM key int int
        LINSERT key BEFORE|AFTER|x member value; LREM key int member; RPOPLPUSH key key
        LPOS key member [RANK_small] [COUNT_small] [MAXLEN_int]; LMOVE key key side side
        LMPOP 2|2|small key key side [COUNT_small]
    """,
    "": """
        DEL|UNLINK|EXISTS|TOUCH key...; TYPE key; RENAME|RENAMENX key key; MOVE key db
        COPY key key [DB_db] [REPLACE]; EXPIRE key ttl [NX|XX]; PERSIST key; TTL key
        EXPIREAT key 4000000000|4000000001|1 [GT|LT]; DBSIZE; KEYS pattern|s*; SELECT db
        PING [value]; ECHO value; PUBLISH key value; GET; NOSUCH key
    """,
}
TEMPLATES = {
    family: [template.split() for template in re.split("[;\n]", text) if template.strip()]
    for family, text in FAMILIES.items()
}


def command(random: Random) -> list[str]:
    family = random.choice(list(TEMPLATES))
    words = []
    for element in random.choice(TEMPLATES[family]):
        is_optional, repeats = element.startswith("["), element.endswith("...")
        for _ in range(random.randint(0 if is_optional else 1, 3 if repeats else 1)):
            choice = random.choice(element.strip("[].").split("|"))
            for part in [choice] if choice == "BITFIELD_RO" else choice.split("_"):
                words += _expand(random, family, part)
    return words


def key(random: Random, family: str = "") -> str:
    if not family or random.random() < 0.05:
        family = random.choice("shezl")
    return f"{family}{random.randrange(4)}"


def _expand(random: Random, family: str, part: str) -> list[str]:
    many = [f"m{n}" for n in random.sample(range(400), 150)] if len(part) > 4 else []
    match part:
        case "key":
            return [key(random, family)]
        case "member":
            return [f"m{random.randrange(random.choice([6, 6, 400]))}"]
        case "value":
            return [random.choice(["", "a", "7", "-3", "hello", "mellow", "v" * 300, "w" * 1500])]
        case "members":
            return many
        case "pairs":
            return [word for member in many for word in (member, member[1:])]
        case "scored":
            return [word for member in many for word in (member[1:3], member)]
        case "level":
            return [word for member in many for word in ("0", member)]
    return [random.choice(CHOICES.get(part, [part]))]
