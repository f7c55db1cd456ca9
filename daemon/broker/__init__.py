"""Everything that touches RabbitMQ."""
