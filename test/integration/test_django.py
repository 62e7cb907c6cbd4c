"""The manual's unit tests, in a real Django project with its own test database."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.process import HOST

PAGE = Path(__file__).parents[2] / "docs/application.md"

MODELS = """
from django.db import connection, models, transaction

class Order(models.Model):
    item = models.TextField()

@transaction.atomic
def place_order(item):
    order = Order.objects.create(item=item)
    with connection.cursor() as cursor:
        cursor.execute("SELECT kafka_send('orders', %s, %s)", [order.id, item])
    return order
"""

MIGRATION = """
from django.db import migrations, models

class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Order", [("id", models.AutoField(primary_key=True)), ("item", models.TextField())]
        ),
        migrations.RunSQL([
            "CREATE EXTENSION kproducer",
            "SELECT kproducer.configure('bootstrap.servers={bootstrap}')",
            "SELECT kproducer.capture('shop_order', topic => 'rows')",
        ]),
    ]
"""

# Each test runs after another of its kind, whose messages it must not see.
MORE_TESTS = """
class RolledBackAgain(RolledBack):
    @classmethod
    def setUpTestData(cls):
        place_order("fixture")

    def test_capture(self):
        place_order("tea")
        self.assertEqual(len(self.sent("rows")), 1)

class CommittedAgain(Committed):
    test_capture = RolledBackAgain.test_capture
"""


@pytest.mark.parametrize("options", [[], ["--parallel", "2"]], ids=["serial", "parallel"])
def test_unit_tests(pg, proxy, tmp_path, options):
    proxy.refuse()
    database = {"HOST": HOST, "PORT": pg.port, "USER": "postgres", "NAME": "shop"}
    databases = {"default": {"ENGINE": "django.db.backends.postgresql", **database}}
    tests = re.search(r"^## Unit tests.*?^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)[1]
    for name, text in {
        "settings.py": f"SECRET_KEY = 'x'\nINSTALLED_APPS = ['shop']\nDATABASES = {databases!r}",
        "shop/__init__.py": "",
        "shop/models.py": MODELS,
        "shop/migrations/__init__.py": "",
        "shop/migrations/0001_initial.py": MIGRATION.format(bootstrap=proxy.bootstrap),
        "shop/tests.py": tests + MORE_TESTS,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    command = [sys.executable, "-m", "django", "test", "--settings=settings", "--noinput", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Ran 6 tests" in done.stderr, done.stderr
    assert not pg.admin.sql("SELECT FROM pg_database WHERE datname LIKE 'test_shop%'")
