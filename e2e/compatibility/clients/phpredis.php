<?php
// Uses phpredis on both ports, until standard input closes.

function use_client($client, string $a, string $b): void
{
    $replies = $client->multi()->hSet($a, 'field', '1')->setex($b, 100, 'value')->hIncrBy($a, 'field', 2)->exec();
    $read = $client->eval("return {redis.call('HGET', KEYS[1], 'field'), redis.call('GET', KEYS[2])}", [$a, $b], 2);
    if ([$replies[2], $read] !== [3, ['3', 'value']]) {
        throw new RuntimeException(var_export([$replies, $read], true));
    }
}

$plain = new Redis();
$plain->connect(getenv('HOST'), (int) getenv('REDIS_PORT'));
$plain->auth(getenv('PASSWORD'));
$plain->select(1);
$cluster = new RedisCluster(null, [getenv('HOST') . ':' . getenv('CLUSTER_PORT')], 10, 10, false, getenv('PASSWORD'));

stream_set_blocking(STDIN, false);
for ($round = 0; fgetc(STDIN) === false && !feof(STDIN); $round++) {
    $n = $round % 20;
    use_client($plain, "php:a$n", "php:b$n");
    $cluster->set("php:{{$n}}", "$round");
    if ($cluster->eval("return redis.call('INCR', KEYS[1])", ["php:{{$n}}"], 1) !== $round + 1) {
        throw new RuntimeException("a wrong count in round $round");
    }
    if ($round === 20) {
        echo "running\n";
    }
}
