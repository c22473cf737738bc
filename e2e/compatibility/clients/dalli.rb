# Uses Dalli, which speaks memcached's binary protocol, until standard input closes.
require "dalli"
require "io/wait"

Dalli.logger.level = Logger::WARN
$stdout.sync = true
cache = Dalli::Client.new("#{ENV["HOST"]}:#{ENV["MEMCACHED_PORT"]}", username: "any", password: ENV["PASSWORD"], socket_timeout: 10)

(0..).each do |round|
  break if $stdin.wait_readable(0)

  keys = (0..9).map { |n| "dalli:#{n}" }
  keys.each { |key| cache.set(key, { round: round }, 100) }
  raise "cas failed" unless cache.cas(keys[0]) { |old| { round: old[:round] + 1 } }
  raise "add replaced" if cache.add(keys[1], "other")
  raise "wrong values" unless cache.get_multi(keys).values.map { |it| it[:round] }.sum == 10 * round + 1
  raise "wrong count" unless cache.incr("dalli:count", 1, 0, 0) == round

  puts "running" if round == 5
end
