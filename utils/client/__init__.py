"""The Alpacon API client."""
