"""Making a home's copies match what the library has for its agent."""
