"""Services, endpoints, certificates and grants."""
