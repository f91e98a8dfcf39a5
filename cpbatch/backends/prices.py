"""What a call to another provider costs: by the task's prices, or by the list prices that genai-prices ships."""

from contextlib import suppress

from cpbatch.records import Usage
from cpbatch.task.providers import PRESETS
from cpbatch.task.spec import ProviderSpec


def cost(name: str, spec: ProviderSpec, model: str, usage: Usage | None) -> float | None:
    if prices := spec.prices:
        if usage is None:
            return None if prices.input or prices.output else 0
        cached = usage.cache_read_input_tokens * (prices.input if prices.cached_input is None else prices.cached_input)
        return round((usage.input_tokens * prices.input + cached + usage.output_tokens * prices.output) / 1e6, 10)
    if usage is None or name not in PRESETS or spec.base_url != PRESETS[name].base_url:
        return None
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens + usage.cache_read_input_tokens,  # it wants the cached ones among them
        cache_read_tokens=usage.cache_read_input_tokens,
        output_tokens=usage.output_tokens,
    )
    with suppress(LookupError):
        return float(genai_prices.calc_price(counted, model, provider_id=name.replace("gemini", "google")).total_price)
    return None
