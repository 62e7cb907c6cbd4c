"""The manual's unit tests, in a real Django project with its own test database."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.process import HOST
from harness.source import SQL_EDITION

PAGE = Path(__file__).parents[2] / "docs/application.md"
TESTS = re.search(r"^## Unit tests.*?^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)[1]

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
        migrations.RunSQL({sql!r}),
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


def run_django(pg, folder, sql, tests, *options):
    database = {"HOST": HOST, "PORT": pg.port, "USER": "postgres", "NAME": "shop"}
    databases = {"default": {"ENGINE": "django.db.backends.postgresql", **database}}
    for name, text in {
        "settings.py": f"SECRET_KEY = 'x'\nINSTALLED_APPS = ['shop']\nDATABASES = {databases!r}",
        "shop/__init__.py": "",
        "shop/models.py": MODELS,
        "shop/migrations/__init__.py": "",
        "shop/migrations/0001_initial.py": MIGRATION.format(sql=sql),
        "shop/tests.py": tests,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    command = [sys.executable, "-m", "django", "test", "--settings=settings", "--noinput", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not pg.admin.sql("SELECT FROM pg_database WHERE datname LIKE 'test_shop%'")
    return done.stderr


@pytest.mark.parametrize("options", [[], ["--parallel", "2"]], ids=["serial", "parallel"])
def test_unit_tests(pg, proxy, tmp_path, options):
    proxy.refuse()
    sql = [
        "CREATE EXTENSION kproducer",
        f"SELECT kproducer.configure('bootstrap.servers={proxy.bootstrap}')",
        "SELECT kproducer.capture('shop_order', topic => 'rows')",
    ]
    assert "Ran 6 tests" in run_django(pg, tmp_path, sql, TESTS + MORE_TESTS, *options)


def test_unit_tests_on_the_sql_edition(pg, tmp_path):
    tests = TESTS.replace("kproducer.pause(), ", "")
    assert "Ran 2 tests" in run_django(pg, tmp_path, SQL_EDITION, tests)
