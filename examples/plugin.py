"""A plug-in, for a model that needs code of its own: --ckpt python:examples/plugin.py:load"""

from transformers import pipeline


def load(base="HuggingFaceTB/SmolVLM-256M-Instruct", max_new_tokens=60):  # options named here are passed in
    model = pipeline("image-text-to-text", base)
    model.processor.image_processor.do_image_splitting = False

    def report(case):  # a case has id, images (PIL, RGB), image_paths, prompt and context
        content = [{"type": "image", "image": case.images[0]}, {"type": "text", "text": "Describe this X-ray."}]
        answers = model([{"role": "user", "content": content}], max_new_tokens=max_new_tokens, return_full_text=False)
        return answers[0]["generated_text"]

    return lambda cases: [report(case) for case in cases]
