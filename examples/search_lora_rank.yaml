# LoRA rank and learning rate on the demo. After `make demo`: radtrack sweep examples/search_lora_rank.yaml
data: radtrack-demo/data
ckpt: radtrack-demo/synthetic-mamba.pth  # what the winner is tested against
train: python:examples/train_demo_lora.py:train
batch_size: 80
metrics: [rouge_l, bleu_4, rules_f1_micro]

objective: [rules_f1_micro, rouge_l]  # two objectives give a Pareto front
sampler: grid
space:
  rank: [1, 4, 16]
  learning_rate: [2e-3, 2e-2]
