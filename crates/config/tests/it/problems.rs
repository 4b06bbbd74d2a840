//! Runs the cases in `problems.txt`. `UPDATE_EXPECT=1` rewrites their results.

use expect_test::expect_file;

use crate::Folder;

#[test]
fn each_mistake_is_reported_at_its_line() {
    let mut cases = include_str!("problems.txt").split("\n== ");
    let mut actual = cases.next().unwrap().to_owned();
    for case in cases {
        let (input, _) = case.split_once("-- result --\n").unwrap();
        let files = input.split("\n-- ").skip(1).map(|file| file.split_once(" --\n").unwrap());
        let folder = Folder::new(&files.collect::<Vec<_>>());
        let (config, mut problems) = folder.load(folder.options());
        let tests = folder.tests("tests", &mut problems);
        assert_eq!(config.is_none() || tests.is_none(), problems.has_errors(), "{input}");
        actual += &format!("\n== {input}-- result --\n{}", folder.describe(&problems));
    }
    expect_file!["problems.txt"].assert_eq(&actual);
}
