"""Fetch three public models from Hugging Face, and write each as NAME.onnx with inputs NAME.npz.

    python benchmarks/models.py FOLDER [NAME ...]

All need huggingface_hub. Besides, minilm needs tokenizers, resnet18 safetensors, and t5-small
torch and transformers. A model that the folder already holds is left as it is.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

OPSET = 17
T5_PROMPT = "translate English to German: The house is wonderful and the weather is nice today."
MINILM_TOKENS = 128
MINILM_TEXT = "A model that survives half precision on paper may still overflow on a chip. " * 6


def write_t5_small(path):
    """Encoder and decoder in one graph. The decoder is fed float32's own translation."""
    import torch
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    class Logits(torch.nn.Module):
        def __init__(self, t5):
            super().__init__()
            self.t5 = t5

        def forward(self, input_ids, decoder_input_ids):
            return self.t5(input_ids, decoder_input_ids=decoder_input_ids, use_cache=False).logits

    source = "google-t5/t5-small"
    t5 = T5ForConditionalGeneration.from_pretrained(source, attn_implementation="eager").eval()
    prompt = AutoTokenizer.from_pretrained(source)(T5_PROMPT, return_tensors="pt").input_ids
    translation = t5.generate(prompt, max_new_tokens=40, do_sample=False)
    feeds = {"input_ids": prompt, "decoder_input_ids": translation[:, :-1]}
    torch.onnx.export(
        Logits(t5).eval(),
        tuple(feeds.values()),
        path,
        input_names=list(feeds),
        output_names=["logits"],
        opset_version=OPSET,
        dynamo=False,
    )
    return {name: tokens.numpy() for name, tokens in feeds.items()}


def write_minilm(path):
    """The ONNX file as published. The text is padded, so that the attention mask matters."""
    from tokenizers import Tokenizer

    source = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(source, "onnx/model.onnx"), path)
    tokenizer = Tokenizer.from_file(hf_hub_download(source, "tokenizer.json"))
    tokenizer.enable_truncation(MINILM_TOKENS)
    tokenizer.enable_padding(length=MINILM_TOKENS)
    text = tokenizer.encode(MINILM_TEXT)
    return {
        "input_ids": np.array([text.ids], np.int64),
        "attention_mask": np.array([text.attention_mask], np.int64),
        "token_type_ids": np.array([text.type_ids], np.int64),
    }


def write_resnet18(path):
    """timm's weights, and seeded noise with the spread of a normalised image."""
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    onnx.save(build_resnet18(weights), path)
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def build_resnet18(weights):
    """ResNet-18 from arrays under timm's names, each batch norm folded into its convolution."""
    nodes, constants = [], []

    def node(op_type, scope, *inputs, **attributes):
        name = f"/{scope}/{op_type}"
        nodes.append(helper.make_node(op_type, inputs, [f"{name}_output"], name, **attributes))
        return nodes[-1].output[0]

    def constant(name, values):
        constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def convolve(x, conv, norm, stride):
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        filters = weights[f"{conv}.weight"] * scale[:, None, None, None]
        side = filters.shape[-1]
        operands = x, constant(f"{conv}.weight", filters), constant(f"{conv}.bias", bias)
        window = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [side // 2] * 4}
        return node("Conv", conv, *operands, **window)

    def residual_block(x, block):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1)
        y = convolve(node("Relu", f"{block}.act1", y), f"{block}.conv2", f"{block}.bn2", 1)
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        return node("Relu", f"{block}.act2", node("Add", block, y, x))

    x = node("Relu", "act1", convolve("image", "conv1", "bn1", 2))
    x = node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        for block in range(2):
            x = residual_block(x, f"layer{layer}.{block}")
    x = node("Flatten", "global_pool", node("GlobalAveragePool", "global_pool", x))
    head = [constant(name, weights[name]) for name in ("fc.weight", "fc.bias")]
    nodes.append(helper.make_node("Gemm", [x, *head], ["logits"], "/fc/Gemm", transB=1))

    real = onnx.TensorProto.FLOAT
    image = helper.make_tensor_value_info("image", real, ["batch", 3, 224, 224])
    logits = helper.make_tensor_value_info("logits", real, ["batch", len(weights["fc.bias"])])
    graph = helper.make_graph(nodes, "resnet18", [image], [logits], constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


WRITERS = {"minilm": write_minilm, "resnet18": write_resnet18, "t5-small": write_t5_small}


def prepare(name, folder):
    """The paths of the model and of its inputs in `folder`, written now if either is missing."""
    model, inputs = Path(folder, f"{name}.onnx"), Path(folder, f"{name}.npz")
    if not (model.exists() and inputs.exists()):
        model.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            np.savez(Path(scratch, inputs.name), **WRITERS[name](Path(scratch, model.name)))
            for path in (inputs, model):
                Path(scratch, path.name).replace(path)
    return model, inputs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WRITERS))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WRITERS):
        parser.error(f"no model is called {', '.join(sorted(unknown))}")
    for name in arguments.names or WRITERS:
        print(*prepare(name, arguments.folder), flush=True)


if __name__ == "__main__":
    main()
