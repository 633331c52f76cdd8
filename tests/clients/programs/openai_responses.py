import json

from openai import OpenAI

client = OpenAI(base_url="http://127.0.0.1:30000/v1", api_key="none")
parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
tools = [{"type": "function", "name": "get_weather", "parameters": parameters}]

response = client.responses.create(model="default", input="What is the weather in Münster?", tools=tools)
while calls := [item for item in response.output if item.type == "function_call"]:
    results = []
    for call in calls:
        city = json.loads(call.arguments)["city"]
        results.append({"type": "function_call_output", "call_id": call.call_id, "output": f"Sunny in {city}"})
    response = client.responses.create(model="default", previous_response_id=response.id, input=results, tools=tools)
print(response.output_text)
