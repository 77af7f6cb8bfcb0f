from sessions.projections.money import MoneyField

__all__ = ["MoneyField"]
