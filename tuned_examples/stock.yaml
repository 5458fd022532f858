# Run this in tuned_examples/, where stock.py is. The team starts from the rule of thumb.
stock:
  run: QMIX
  env: stock.Stock
  stop:
    num_env_steps_sampled_lifetime: 30_000
  config:
    demonstrations: stock.order_up_to
