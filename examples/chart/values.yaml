# Your application's.
image: shop

ringcache:
  cluster: demo
  image: ringcache:0.1.0
