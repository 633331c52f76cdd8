// The examples on an empty chat. Each forces the form of its reply, so that even a very small model gets it right.

const WEATHER_TOOL = `[{
  "type": "function",
  "name": "get_weather",
  "strict": true,
  "parameters": {
    "type": "object",
    "properties": {
      "city": {"type": "string"}
    },
    "required": ["city"]
  }
}]`;

const CAPITAL_SCHEMA = `{
  "type": "object",
  "properties": {
    "capital": {"type": "string"},
    "country": {"type": "string"}
  },
  "required": ["capital", "country"]
}`;

export const EXAMPLES = [
  {
    title: "Call a tool",
    summary: "The model asks for the weather, and you play the tool.",
    message: "What is the weather in Münster?",
    settings: { tools: WEATHER_TOOL, toolChoice: "required", temperature: 0, maxTokens: 1024 },
    results: { get_weather: "It is 14 °C with light rain in Münster." },
  },
  {
    title: "Follow a schema",
    summary: "The sampler holds the answer to a JSON schema.",
    message: "What is the capital of France?",
    settings: { schema: CAPITAL_SCHEMA, temperature: 0, maxTokens: 1024 },
  },
  {
    title: "Run Python",
    summary: "The server runs the model's code in its sandbox.",
    hostedTool: "code_interpreter",
    message: "Use Python to work out 3 to the power of 80.",
    settings: { python: true, toolChoice: "required", temperature: 0, maxTokens: 1024 },
  },
];
