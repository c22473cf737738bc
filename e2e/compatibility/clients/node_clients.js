// Uses ioredis and node-redis on both ports, until standard input closes.
const assert = require("node:assert/strict");
const IoRedis = require("ioredis");
const { createClient, createCluster } = require("redis");

const { HOST: host, REDIS_PORT, CLUSTER_PORT, PASSWORD: password } = process.env;
const SCRIPT = "return {redis.call('HGET', KEYS[1], 'field'), redis.call('GET', KEYS[2])}";

async function useIoRedis(client, a, b) {
  const replies = await client.multi().hset(a, "field", 1).setex(b, 100, "value").hincrby(a, "field", 2).exec();
  assert.deepEqual(replies[2], [null, 3]);
  assert.deepEqual(await client.both(a, b), ["3", "value"]);
}

async function useNodeRedis(client, a, b) {
  const replies = await client.multi().hSet(a, "field", 1).setEx(b, 100, "value").hIncrBy(a, "field", 2).exec();
  assert.equal(replies[2], 3);
  assert.deepEqual(await client.eval(SCRIPT, { keys: [a, b] }), ["3", "value"]);
}

async function main() {
  const ioPlain = new IoRedis({ host, port: REDIS_PORT, password });
  const ioCluster = new IoRedis.Cluster([{ host, port: CLUSTER_PORT }], { redisOptions: { password } });
  [ioPlain, ioCluster].forEach((client) => client.defineCommand("both", { numberOfKeys: 2, lua: SCRIPT }));
  const plain = await createClient({ url: `redis://${host}:${REDIS_PORT}`, password }).connect();
  const cluster = createCluster({ rootNodes: [{ url: `redis://${host}:${CLUSTER_PORT}` }], defaults: { password } });
  // It reports here that an idle connection to a node that has ended was closed.
  cluster.on("error", () => {});
  await cluster.connect();

  let isOver = false;
  process.stdin.on("end", () => (isOver = true)).resume();
  for (let round = 0; !isOver; round++) {
    const n = round % 20;
    await useIoRedis(ioPlain, `io:a${n}`, `io:b${n}`);
    await useIoRedis(ioCluster, `io:{${n}}a`, `io:{${n}}b`);
    await useNodeRedis(plain, `node:a${n}`, `node:b${n}`);
    await useNodeRedis(cluster, `node:{${n}}a`, `node:{${n}}b`);
    if (round === 20) console.log("running");
  }
  process.exit(0);
}

main();
