"""Train DINOv2-small + DistilGPT2 with LoRA on IU X-ray, on a CPU, and save it as a PEFT adapter folder."""

import torch
from iu_training import parse_arguments, train, training_studies
from peft import LoraConfig, get_peft_model
from tqdm import tqdm
from transformers import AutoImageProcessor, AutoModel, AutoModelForCausalLM, AutoTokenizer, VisionEncoderDecoderModel

ENCODER, DECODER = "facebook/dinov2-small", "distilbert/distilgpt2"
PIXELS = 140  # 10 x 10 patches a view

arguments = parse_arguments(__doc__, out="checkpoints/iu-lora", epochs=2)
studies = training_studies(arguments.data, arguments.studies)
torch.manual_seed(0)

processor = AutoImageProcessor.from_pretrained(ENCODER, size={"shortest_edge": PIXELS}, crop_size=PIXELS)
tokenizer = AutoTokenizer.from_pretrained(DECODER)
decoder = AutoModelForCausalLM.from_pretrained(DECODER, add_cross_attention=True)
base = VisionEncoderDecoderModel(encoder=AutoModel.from_pretrained(ENCODER), decoder=decoder)
for block in base.decoder.transformer.h:
    # The cross-attention is new; silent at first, it leaves the pretrained decoder intact.
    torch.nn.init.zeros_(block.crossattention.c_proj.weight)
end = tokenizer.eos_token_id
base.config.update({"decoder_start_token_id": end, "pad_token_id": end})
base.generation_config.update(decoder_start_token_id=end, pad_token_id=end, eos_token_id=end)
base.generation_config.update(num_beams=3, min_new_tokens=30, max_new_tokens=100, no_repeat_ngram_size=4)
for part in (base, processor, tokenizer):
    part.save_pretrained(arguments.out / "base")

# The encoder is frozen, so each study is encoded once: both views in a row, as `--views all` gives them.
with torch.no_grad():
    pixels = (processor(images, return_tensors="pt") for images, _ in tqdm(studies, desc="Encoding", mininterval=5))
    features = torch.stack([base.eval().encoder(**views).last_hidden_state.flatten(0, 1) for views in pixels])
reports = [torch.tensor([*tokenizer.encode(report)[:99], end]) for _, report in studies]

lora = LoraConfig(
    r=16,
    lora_alpha=32,
    target_modules=["c_attn", "q_attn", "c_proj", "c_fc"],
    modules_to_save=["enc_to_dec_proj"],
    fan_in_fan_out=True,
)
model = get_peft_model(base, lora)


def loss_of(rows: list[int]) -> torch.Tensor:
    labels = torch.nn.utils.rnn.pad_sequence([reports[row] for row in rows], batch_first=True, padding_value=-100)
    return model(encoder_outputs=(features[rows],), labels=labels, use_cache=False).loss


train(model, loss_of, [len(report) for report in reports], arguments.epochs)
model.save_pretrained(arguments.out, save_embedding_layers=False)
lora.base_model_name_or_path = "base"  # radtrack looks beside the adapter, so the folder can be moved
lora.save_pretrained(arguments.out)
print(f"Evaluate it with: mlflow run . -P bench=emrrg -P ckpt={arguments.out} -P views=all")
