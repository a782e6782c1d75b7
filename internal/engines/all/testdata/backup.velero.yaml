parameters: {ttl: 30d}
