//! The models that `model pull` knows. Every file is pinned by its revision and its checksum.

/// A file's name in its repository, and its SHA-256.
pub(super) type Pinned = (&'static str, &'static str);

pub struct ModelSource {
    pub name: &'static str,
    /// The memory that it needs with its context, and what is known of it.
    pub about: &'static str,
    /// The repository, with its revision, that has it as a GGUF.
    pub(super) published: (&'static str, Pinned),
    pub(super) weights: Option<Weights>,
}

/// The publisher's own files, for where the GGUF cannot be had.
pub(super) struct Weights {
    pub repository: &'static str,
    pub files: &'static [Pinned],
    /// The same as the published GGUF's.
    pub quantization: &'static str,
}

/// The first is the default.
pub const MODELS: [ModelSource; 5] = [
    ModelSource {
        name: "smollm3-3b",
        about: "4 GB of memory. docs/results.md measures it",
        published: (
            "ggml-org/SmolLM3-3B-GGUF/resolve/4965cb60b150737b68a0408c36aeefb65078f894",
            ("SmolLM3-Q4_K_M.gguf", "8334b850b7bd46238c16b0c550df2138f0889bf433809008cc17a8b05761863e"),
        ),
        weights: Some(Weights {
            repository: "HuggingFaceTB/SmolLM3-3B/resolve/fcdab600285a1a9288ed2b08a38e2499bb9cca79",
            files: &[
                ("config.json", "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1"),
                ("tokenizer.json", "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005"),
                ("tokenizer_config.json", "59a64b39f05ee0acf7479bbccf99a44d9e481c1a4a494eb03838ae3c35eb29be"),
                ("chat_template.jinja", "a67c8ce5792ac7cabbdd2c00d55bcea8e5f634408502ac27473e5a02366cab39"),
                (
                    "model-00001-of-00002.safetensors",
                    "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
                ),
                (
                    "model-00002-of-00002.safetensors",
                    "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
                ),
            ],
            quantization: "Q4_K_M",
        }),
    },
    ModelSource {
        name: "qwen2.5-coder-7b",
        about: "about 7 GB of memory. Not measured with BID",
        published: (
            "Qwen/Qwen2.5-Coder-7B-Instruct-GGUF/resolve/13fb94bfda8c8cf22497dc57b78f391a9acb426a",
            (
                "qwen2.5-coder-7b-instruct-q4_k_m.gguf",
                "509287f78cb4d4cf6b3843734733b914b2c158e43e22a7f4bf5e963800894d3c",
            ),
        ),
        weights: None,
    },
    ModelSource {
        name: "qwen2.5-coder-14b",
        about: "about 13 GB of memory. Not measured with BID",
        published: (
            "Qwen/Qwen2.5-Coder-14B-Instruct-GGUF/resolve/d0a692ef765eefbf2fabb130b3cb2e8917e3d225",
            (
                "qwen2.5-coder-14b-instruct-q4_k_m.gguf",
                "c1e659736d89ac1065fb495330fb824d94001974a4bfa78e7270e43476a8d940",
            ),
        ),
        weights: None,
    },
    ModelSource {
        name: "qwen3-coder-30b",
        about: "about 22 GB of memory. Not measured with BID",
        published: (
            "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF/resolve/b17cb02dd882d5b6ab62fc777ad2995f19668350",
            (
                "Qwen3-Coder-30B-A3B-Instruct-Q4_K_M.gguf",
                "fadc3e5f8d42bf7e894a785b05082e47daee4df26680389817e2093056f088ad",
            ),
        ),
        weights: None,
    },
    ModelSource {
        name: "smollm2-135m",
        about: "under 1 GB of memory. Too small to do tasks, and only for testing a setup",
        published: (
            "unsloth/SmolLM2-135M-Instruct-GGUF/resolve/9e6855bc4be717fca1ef21360a1db4b29d5c559a",
            ("SmolLM2-135M-Instruct-Q8_0.gguf", "c4a3dd037301b6ecea31d6da37f5cd793ead920dd5ddfe6d589294628d6ce66a"),
        ),
        weights: Some(Weights {
            repository: "HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac",
            files: &[
                ("config.json", "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a"),
                ("tokenizer.json", "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c"),
                ("tokenizer_config.json", "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df"),
                ("model.safetensors", "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"),
            ],
            quantization: "Q8_0",
        }),
    },
];
