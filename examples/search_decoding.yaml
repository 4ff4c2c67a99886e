# Decoding settings for the checkpoint that train_lora.py makes: radtrack sweep examples/search_decoding.yaml
# IU X-ray is taken from $RADTRACK_DATA.
bench: emrrg
ckpt: checkpoints/iu-lora
views: all
num_beams: 1  # to keep it short on a CPU; with a GPU, move it into `space` as [1, 3, 5]
max_new_tokens: 60
batch_size: 74

objective: bleu_4
constraints:
  distinct_share: {min: 0.05}  # as it was saved, this checkpoint writes one report for everybody

sampler: tpe
trials: 20
space:
  temperature: [0, 0.2, 0.4, 0.7]
  min_new_tokens: {low: 25, high: 50, step: 5}
  repetition_penalty: {low: 1.0, high: 1.3, step: 0.05}
  no_repeat_ngram_size: [3, 4, 6]
