//! Rewrites a Llama model's published weights as GGUF, the only format that llama.cpp loads.
//! Its own converter would bring in PyTorch.

use std::path::Path;

use serde_json::{Value, json};

const ALIGNMENT: usize = 32;
// The type numbers of tensors, then of metadata.
const F32: u32 = 0;
const BF16: u32 = 30;
const UINT32: u32 = 4;
const INT32: u32 = 5;
const FLOAT32: u32 = 6;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

const RENAMED: [(&str, &str); 12] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

pub fn convert(folder: &Path) -> Vec<u8> {
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap();
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let config = parse(&read("config.json"));
    let head_size = number(&config["hidden_size"]) / number(&config["num_attention_heads"]);
    let metadata =
        metadata(&config, &parse(&read("tokenizer.json")), &parse(&read("tokenizer_config.json")));

    let file = read("model.safetensors");
    let (length, rest) = file.split_first_chunk().unwrap();
    let (index, weights) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let index = parse(index);
    let tensors: Vec<_> =
        index.as_object().unwrap().iter().filter(|(_, tensor)| tensor["dtype"] == "BF16").collect();

    let mut head =
        [&b"GGUF"[..], &3u32.to_le_bytes(), &long(tensors.len()), &long(metadata.len())].concat();
    for (key, value) in &metadata {
        let (kind, bytes) = encode(value, UINT32);
        head.extend([text(key), kind.to_le_bytes().into(), bytes].concat());
    }
    let mut data = Vec::new();
    for (name, tensor) in tensors {
        let name = RENAMED.iter().fold(name.clone(), |name, (from, to)| name.replace(from, to));
        let shape: Vec<_> = tensor["shape"].as_array().unwrap().iter().rev().map(number).collect();
        let bytes =
            &weights[number(&tensor["data_offsets"][0])..number(&tensor["data_offsets"][1])];
        head.extend([text(&name), (shape.len() as u32).to_le_bytes().into()].concat());
        head.extend(shape.iter().flat_map(|size| long(*size)));
        head.extend(if shape.len() == 1 { F32 } else { BF16 }.to_le_bytes());
        head.extend(long(data.len()));
        if shape.len() == 1 {
            data.extend(bytes.chunks(2).flat_map(|half| [0, 0, half[0], half[1]]));
        } else if name.contains("attn_q") || name.contains("attn_k") {
            // Rotary pairs are a head's two halves there, and neighbours here.
            let rows: Vec<_> = bytes.chunks(2 * shape[0]).collect();
            for head in rows.chunks(head_size) {
                (0..head_size).for_each(|row| {
                    data.extend_from_slice(head[row / 2 + row % 2 * head_size / 2])
                });
            }
        } else {
            data.extend_from_slice(bytes);
        }
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    head.resize(head.len().next_multiple_of(ALIGNMENT), 0);
    [head, data].concat()
}

fn metadata(config: &Value, tokenizer: &Value, chat: &Value) -> serde_json::Map<String, Value> {
    let vocabulary = tokenizer["model"]["vocab"].as_object().unwrap();
    let (normal, control) = (1, 3);
    let (mut tokens, mut kinds) = (vec![""; vocabulary.len()], vec![normal; vocabulary.len()]);
    for (token, id) in vocabulary {
        tokens[id.as_u64().unwrap() as usize] = token;
    }
    for added in tokenizer["added_tokens"].as_array().unwrap() {
        kinds[added["id"].as_u64().unwrap() as usize] = control;
    }
    let metadata = json!({
        "general.architecture": "llama",
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.freq_base": config["rope_theta"].as_f64(),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.chat_template": chat["chat_template"],
    });
    serde_json::from_value(metadata).unwrap()
}

/// A value's type and bytes. Whole numbers get the type `integer`.
fn encode(value: &Value, integer: u32) -> (u32, Vec<u8>) {
    match value {
        Value::String(string) => (STRING, text(string)),
        Value::Array(items) => {
            let (kinds, bytes): (Vec<_>, Vec<_>) =
                items.iter().map(|item| encode(item, INT32)).unzip();
            (ARRAY, [&kinds[0].to_le_bytes()[..], &long(items.len()), &bytes.concat()].concat())
        }
        _ if value.is_f64() => (FLOAT32, (value.as_f64().unwrap() as f32).to_le_bytes().into()),
        _ => (integer, (value.as_u64().unwrap() as u32).to_le_bytes().into()),
    }
}

fn text(string: &str) -> Vec<u8> {
    [&long(string.len())[..], string.as_bytes()].concat()
}

fn long(number: usize) -> [u8; 8] {
    (number as u64).to_le_bytes()
}
